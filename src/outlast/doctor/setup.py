"""This user's home, host, model and programs. All are only looked at."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping

from outlast.client.credentials import with_stored_key
from outlast.config import Config
from outlast.doctor.findings import Finding, expect, unavailable, weakened, working
from outlast.doctor.holder import explain_lock, find_holder
from outlast.errors import OutlastError
from outlast.home import Home
from outlast.models.providers import host_of, resolve_endpoint
from outlast.ripgrep import find_ripgrep
from outlast.system import disk, locks
from outlast.system.disk.files import nearest_existing

LOW_SPACE_BYTES = 500 * 1024 * 1024


def examine_home(home: Home) -> Iterator[Finding]:
    existing = nearest_existing(home.path)
    expect(os.path.isdir(existing), f"{existing} is not a folder.")
    expect(not disk.is_network_share(existing), f"{home.path} is on a network share.")
    expect(os.access(existing, os.W_OK), f"{existing} cannot be written to.")
    if (free_bytes := shutil.disk_usage(existing).free) < LOW_SPACE_BYTES:
        detail = f"{home.path} has {free_bytes >> 20} MB free. Sessions pause when it is full."
        yield weakened("home", detail, "Make room, for instance with `outlast prune`.")
    else:
        yield working("home", home.path + ("" if existing == home.path else " (not made yet)"))


def examine_host(home: Home) -> Iterator[Finding]:
    state = locks.probe(home.host_lock)
    holder = find_holder(home) if state == "held" else None
    explanation = explain_lock(home)
    if not explanation:
        yield working("host", "None is running. The first command that needs one starts it.")
    elif holder and not holder.paused:
        yield working("host", explanation)
    else:
        detail, _, fix = explanation.rpartition(". ")
        yield unavailable("host", detail + ".", fix)


def examine_model(home: Home, config: Config, env: Mapping[str, str]) -> Iterator[Finding]:
    """Nothing is sent to the provider."""
    try:
        endpoint = resolve_endpoint(None, with_stored_key(home, None, dict(env)), config)
    except OutlastError as error:
        detail = "`exec` and `term` work without one."
        yield unavailable("model", detail, str(error), blocks=False)
    else:
        yield working("model", f"{endpoint.model} at {host_of(endpoint)} (not contacted)")


def examine_search() -> Iterator[Finding]:
    yield working("search", _version_of(find_ripgrep()))


def examine_git() -> Iterator[Finding]:
    with contextlib.chdir(sys.base_prefix):  # Windows would first try a repository's own git.bat
        git = shutil.which("git")
    expect(git, "git is not on PATH. `--worktree`, `commit` and `merge` need it.")
    yield working("git", _version_of(str(git)))


def _version_of(program: str) -> str:
    done = subprocess.run([program, "--version"], input=b"", capture_output=True)
    expect(done.returncode == 0, f"`{program} --version` exited with {done.returncode}.")
    return done.stdout.decode(errors="replace").partition("\n")[0].strip()
