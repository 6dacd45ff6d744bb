"""A git worktree of a session's own. It lies beside the home, which commands cannot see."""

import asyncio
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from outlast.errors import ToolError, UsageError
from outlast.faults import fault_point
from outlast.home import Home
from outlast.journal.events import Called
from outlast.messages import ToolCall
from outlast.process import spool
from outlast.system import disk
from outlast.tools import commands
from outlast.workspace.git import Git
from outlast.workspace.lease import overlap
from outlast.workspace.projects import (
    Repository,
    find_repository,
    project_of,
    repository_at,
    resolve,
)

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.journal.summary import SessionInfo
    from outlast.tools.base import Call

SETUP_TIMEOUT_S = 1800
_given: dict[str, object] = {}  # the folders that this host has handed out, from any thread


async def create(
    home: Home, root: str, name: str, env: Mapping[str, str], everyone: Iterable[SessionInfo]
) -> str:
    """A new branch from HEAD, checked out. Returns the folder there that matches `root`."""
    in_use = [info.workspace for info in everyone]
    return await asyncio.to_thread(_create, home, root, name, env or os.environ, in_use)


def _create(home: Home, root: str, name: str, env: Mapping[str, str], in_use: list[str]) -> str:
    repository = _repository_of(root)
    git = Git(repository.top, env)
    if not git.resolve("HEAD"):
        raise UsageError("A worktree starts from HEAD. Make this repository's first commit.")
    for branch, top in _places(home, root, name):
        if not os.path.lexists(top) and not git.resolve(f"refs/heads/{branch}"):
            fault_point("workspace.worktree.before")
            git.run(*_adding(branch, top))
            fault_point("workspace.worktree.after")
            break
        is_stray = not any(overlap(top, other) for other in in_use)
        if is_stray and _is_as_new(Git(top, env), git):
            break  # a crash came between making it and making its session
    return _counterpart(root, repository, top)


async def create_confined(call: Call, name: str) -> str:
    """The same at a model's bidding, and so in its sandbox.

    The model may have written the repository's filters, or the `git` that is first on PATH.
    """
    session, keeper = call.session, call.session.runtime.keeper
    repository, sandboxes = _repository_of(session.root), session.runtime.sandboxes
    branch, top = next(
        (branch, top)
        for branch, top in _places(session.home, session.root, name)
        if not os.path.lexists(top) and not resolve(repository, f"refs/heads/{branch}")
    )
    argv = ["git", "-c", f"core.hooksPath={os.devnull}", *_adding(branch, top)]
    process = f"{call.key}-{os.urandom(3).hex()}"  # after a crash, another folder is tried
    launch = replace(commands.launch_for(call, argv, SETUP_TIMEOUT_S), id=process)
    os.makedirs(top)
    try:
        call.prepared = await sandboxes.confine(
            session, launch, command="git worktree add", call=call, own_folder=top
        )
        await sandboxes.before_start(call, lasting=True)
        ending = await keeper.run(call.prepared)
        await keeper.end(process, force=True)
        await sandboxes.settle(session, process, restore=False)
        said = spool.summarize(session.home, process, 4000, 40).text
        keeper.drop(process)
    finally:
        call.prepared = None
        with suppress(OSError):
            os.rmdir(top)  # if git put nothing in it
    if ending is None or commands.exit_code(ending):
        raise ToolError(f"git made no worktree. Mend that, or leave `worktree` out.\n{said}")
    return _counterpart(session.root, repository, top)


def _repository_of(root: str) -> Repository:
    if (repository := find_repository(root)) is None:
        raise UsageError(f"A worktree needs a git repository, and {root} is in none.")
    return repository


def _places(home: Home, root: str, name: str) -> Iterator[tuple[str, str]]:
    """Each branch and folder to try."""
    project = project_of(root)
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:6]
    folder = os.path.join(home.work, "worktrees", f"{os.path.basename(project)[:40]}-{digest}")
    stem = re.sub(r"[^\w-]", "-", name)
    disk.make_private_folder(home.work)
    for number in itertools.count(1):
        name = f"{stem}-{number}" if number > 1 else stem
        top = disk.canonical(os.path.join(folder, name))
        if _given.setdefault(top, mine := object()) is mine:
            yield f"outlast/{name}", top


def _adding(branch: str, top: str) -> tuple[str, ...]:
    return ("worktree", "add", "--quiet", "--no-track", "-b", branch, top, "HEAD")


def _counterpart(root: str, repository: Repository, top: str) -> str:
    """A link in its place would make a workspace of whatever it points to."""
    inside = os.path.relpath(root, repository.top)
    path = os.path.normpath(os.path.join(top, inside))
    if os.path.realpath(path) == path:
        with suppress(OSError):
            os.makedirs(path, exist_ok=True)
            return disk.canonical(path)
    raise UsageError(f"{inside} is no folder in HEAD. Commit it as one, or use no worktree.")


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
