"""A git worktree of a session's own. It lies beside the home, which commands cannot see."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from outlast.errors import UsageError
from outlast.faults import fault_point
from outlast.home import Home
from outlast.journal.events import Called
from outlast.messages import ToolCall
from outlast.system import disk
from outlast.workspace.git import Git
from outlast.workspace.lease import overlap
from outlast.workspace.projects import find_repository, project_of, repository_at

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.journal.summary import SessionInfo

SETUP_TIMEOUT_S = 1800
_given: dict[str, object] = {}  # the folders that this host has handed out, from any thread


async def create(
    home: Home, root: str, name: str, env: Mapping[str, str], everyone: Iterable[SessionInfo]
) -> str:
    """A new branch from HEAD, checked out. Returns the folder there that matches `root`."""
    in_use = [info.workspace for info in everyone]
    return await asyncio.to_thread(_create, home, root, name, env or os.environ, in_use)


def _create(home: Home, root: str, name: str, env: Mapping[str, str], in_use: list[str]) -> str:
    repository = find_repository(root)
    if repository is None:
        raise UsageError(f"--worktree needs a git repository, and {root} is in none.")
    git = Git(repository.top, env)
    if not git.resolve("HEAD"):
        raise UsageError("--worktree starts from HEAD, and this repository has no commit yet.")
    project = project_of(root)
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:6]
    folder = os.path.join(home.work, "worktrees", f"{os.path.basename(project)[:40]}-{digest}")
    stem = re.sub(r"[^\w-]", "-", name)
    disk.make_private_folder(home.work)
    for number in itertools.count(1):
        name = f"{stem}-{number}" if number > 1 else stem
        top = disk.canonical(os.path.join(folder, name))
        if _given.setdefault(top, mine := object()) is not mine:
            continue
        if not os.path.lexists(top) and not git.resolve(f"refs/heads/outlast/{name}"):
            fault_point("workspace.worktree.before")
            git.run("worktree", "add", "--quiet", "-b", f"outlast/{name}", top, "HEAD")
            fault_point("workspace.worktree.after")
            break
        is_stray = not any(overlap(top, other) for other in in_use)
        if is_stray and _is_as_new(Git(top, env), git):
            break  # a crash came between making it and making its session
    path = os.path.join(top, os.path.relpath(root, repository.top))
    os.makedirs(path, exist_ok=True)
    return disk.canonical(path)


def _is_as_new(worktree: Git, origin: Git) -> bool:
    if not repository_at(worktree.folder) or worktree.resolve("HEAD") != origin.resolve("HEAD"):
        return False
    status = worktree.attempt("status", "--porcelain", "--ignored")
    return not (status.returncode or status.stdout)


def set_up(session: Session) -> None:
    """The configured command becomes the session's first call: sandboxed, logged, and run once."""
    if command := session.config.worktree.setup:
        arguments = json.dumps({"command": command, "timeout": SETUP_TIMEOUT_S})
        session.record(Called(ToolCall("worktree-setup", "shell", arguments)))
