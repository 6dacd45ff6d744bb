"""Where users keep credentials, and where sessions keep their own files."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Mapping

from outlast.home import Home

_KEPT_DAYS = {"tmp": 10, "cache": 30}
_CREDENTIALS = """
.ssh .gnupg .aws .azure .kube .docker .netrc _netrc .git-credentials .pypirc .pgpass .my.cnf
.password-store .vault-token .boto .s3cfg .oci .pki .env .Xauthority
.bash_history .zsh_history .python_history .psql_history .local/share/fish/fish_history
.cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings-security.xml
.terraform.d/credentials.tfrc.json .cache/huggingface/token .cache/huggingface/stored_tokens
.local/share/keyrings .local/share/kwalletd .local/share/python_keyring .local/share/uv/credentials
.claude/.credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json .mozilla
.colima .lima .orbstack .rd/docker.sock .1password
Library/Keychains Library/Cookies Library/Safari AppData/Roaming/Microsoft/Credentials
"""
_CREDENTIALS_IN_CONFIG = """
gh glab-cli hub gcloud op doctl rclone sops github-copilot git/credentials containers/auth.json
pypoetry/auth.toml google-chrome chromium BraveSoftware microsoft-edge
"""
_MOUNTED_SECRETS = ("/run/secrets", "/run/credentials")  # a container's, and a systemd service's
_BROWSERS_ON_MACOS = ("Google/Chrome", "Firefox", "BraveSoftware", "Microsoft Edge")
# These also name a company's package mirror, so they are hidden only if they hold a token.
_MIXED_FILES = {".npmrc": b"_auth", ".yarnrc.yml": b"npmAuth", ".m2/settings.xml": b"<password>"}
_CREDENTIAL_VARIABLES = (
    "KUBECONFIG", "NETRC", "GNUPGHOME", "DOCKER_CONFIG", "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "GH_CONFIG_DIR", "XAUTHORITY",
)  # fmt: skip
# What `credentials` and `user_home` read from an environment.
VARIABLES = ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", *_CREDENTIAL_VARIABLES)


def user_home(env: Mapping[str, str]) -> str:
    return os.path.realpath(env.get("HOME") or env.get("USERPROFILE") or os.path.expanduser("~"))


def credentials(env: Mapping[str, str]) -> list[str]:
    """Every place that may hold a credential, whether or not it exists."""
    home = user_home(env)
    config = env.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
    found = [os.path.join(home, name) for name in _CREDENTIALS.split()]
    found += [os.path.join(config, name) for name in _CREDENTIALS_IN_CONFIG.split()]
    found += [os.path.join(home, "Library/Application Support", n) for n in _BROWSERS_ON_MACOS]
    found += _MOUNTED_SECRETS
    for name, sign in _MIXED_FILES.items():
        if _holds(path := os.path.join(home, name), sign):
            found.append(path)
    for name in _CREDENTIAL_VARIABLES:
        found += filter(os.path.isabs, env.get(name, "").split(os.pathsep))
    return [os.path.realpath(p) if os.path.exists(p) else os.path.normpath(p) for p in found]


def _holds(path: str, sign: bytes) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return sign in file.read(1 << 20)


def short_name(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def cache_folder(home: Home, project: str) -> str:
    return os.path.join(home.work, "cache", short_name(project))


def tmp_folder(home: Home, session_id: str) -> str:
    return os.path.join(home.work, "tmp", session_id)


def remove_unused(home: Home, spared_names: set[str]) -> None:
    """Most sessions are never archived, each `exec` has a folder, and projects are abandoned."""
    for kind, days in _KEPT_DAYS.items():
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(os.path.join(home.work, kind))):
                is_old = entry.stat().st_mtime < time.time() - days * 24 * 3600
                if is_old and entry.name not in spared_names:
                    remove_tree(entry.path)


def remove_tree(folder: str) -> None:
    """Also where a command, Go's module cache or an overlay has left folders that deny it."""
    for above, names, _ in os.walk(folder):
        for path in (os.path.join(above, name) for name in names):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
