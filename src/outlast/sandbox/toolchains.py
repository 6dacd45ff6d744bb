"""Points build tools at the proxy, and at a cache of the project's own.

A cache shared with other projects would let it poison them.
"""

import contextlib
import functools
import glob
import os
import re
import shutil
from collections.abc import Mapping

from outlast.sandbox.places import user_home

_MOVED = {
    "XDG_CACHE_HOME": "xdg", "UV_CACHE_DIR": "uv", "PIP_CACHE_DIR": "pip",
    "npm_config_cache": "npm", "YARN_GLOBAL_FOLDER": "yarn", "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno", "CARGO_HOME": "cargo", "GOCACHE": "go-build", "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod", "CCACHE_DIR": "ccache", "GRADLE_USER_HOME": "gradle",
    "XDG_STATE_HOME": "state", "CHROME_CONFIG_HOME": "chrome",
}  # fmt: skip
# Installations that live among the user's caches, and must still be found there.
_LEFT = {
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs",
    "COREPACK_HOME": "node/corepack",
}


def environment(
    cache: str, workspace: str, proxy_port: int, env: Mapping[str, str]
) -> dict[str, str]:
    # uv warns when it cannot link from its cache, which is on another mount. npm and pip would
    # have the user asked about a domain only to look for their own updates.
    changed = {"UV_LINK_MODE": "copy", "npm_config_update_notifier": "false", **env}
    changed.setdefault("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    changed.pop("NPM_CONFIG_CACHE", None)
    theirs = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", ""), ".cache")
    for name, folder in _LEFT.items():
        if os.access(path := f"{theirs}/{folder}", os.F_OK):
            changed.setdefault(name, path)
    # pnpm changes a node_modules only with the store that filled it, which may be the user's.
    is_filled = os.access(f"{workspace}/node_modules/.modules.yaml", os.F_OK)
    if not is_filled or os.access(f"{cache}/pnpm/store", os.F_OK):
        changed["PNPM_HOME"] = f"{cache}/pnpm"
    for name, added in _java_options(cache, proxy_port, env.get("HOME", "")).items():
        changed[name] = f"{env[name]} {added}" if name in env else added
    return changed | _fixed(cache, proxy_port)


@functools.lru_cache(maxsize=64)
def _fixed(cache: str, port: int) -> dict[str, str]:
    settings = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{port}")
    settings["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
    settings |= {name.upper(): value for name, value in settings.items()}
    return settings | {name: f"{cache}/{folder}" for name, folder in _MOVED.items()}


@functools.lru_cache(maxsize=64)
def _java_options(cache: str, port: int, home: str) -> dict[str, str]:
    """Java reads no proxy variable, and JAVA_TOOL_OPTIONS would add a line to every output."""
    proxy = " ".join(
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
        for scheme in ("http", "https")
    )
    maven = f"{proxy} -Daether.connector.http.useSystemProperties=true"
    theirs = os.path.join(home, ".m2/repository")
    if " " not in cache + theirs:  # `mvn` splits its options at every space
        maven += f" -Dmaven.repo.local={cache}/maven -Dmaven.repo.local.tail={theirs}"
    return {"MAVEN_OPTS": maven, "GRADLE_OPTS": proxy}


def create_cache(cache: str, workspace: str, env: Mapping[str, str]) -> None:
    """Fills it before it has its name: afterwards a command could plant links in it."""
    draft = f"{cache}.{os.urandom(4).hex()}"
    os.makedirs(cargo := os.path.join(draft, "cargo"))
    with contextlib.suppress(OSError):  # at worst, cargo downloads them again
        _lend_cargo(env.get("CARGO_HOME") or f"{user_home(env)}/.cargo", cargo, workspace)
    try:
        os.rename(draft, cache)
    except OSError:  # another session of the project was quicker
        shutil.rmtree(draft)


def _lend_cargo(theirs: str, ours: str, workspace: str) -> None:
    """The user's settings, and the locked crates that they have downloaded already."""
    for name in ("config.toml", "config", "bin"):
        if os.path.exists(source := os.path.join(theirs, name)):
            os.symlink(source, os.path.join(ours, name))
    if not os.path.isfile(lock := os.path.join(workspace, "Cargo.lock")):
        return
    with open(lock, encoding="utf-8", errors="replace") as file:
        crates = re.findall(r'^name = "([\w-]+)"\nversion = "([\w.+-]+)"', file.read(1 << 24), re.M)
    for registry in map(os.path.basename, glob.glob(glob.escape(theirs) + "/registry/index/*")):
        wanted = [f"index/{registry}/config.json"]
        for name, version in crates:
            low = name.lower()
            shelf = {1: "1", 2: "2", 3: f"3/{low[0]}"}.get(len(low), f"{low[:2]}/{low[2:4]}")
            wanted.append(f"index/{registry}/.cache/{shelf}/{low}")
            wanted.append(f"cache/{registry}/{name}-{version}.crate")
        for path in wanted:
            if os.path.isfile(source := f"{theirs}/registry/{path}"):
                os.makedirs(os.path.dirname(target := f"{ours}/registry/{path}"), exist_ok=True)
                shutil.copyfile(source, target)
