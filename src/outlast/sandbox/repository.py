"""Which parts of a git repository a command needs, and which would let it run code outside."""

import os
from typing import NamedTuple

from outlast.workspace.projects import read_small

# Git reads its hooks and config from wherever `commondir` points, in any repository.
CONTROLS = ("hooks", "config", "config.worktree", "commondir")


class Repository(NamedTuple):
    folders: tuple[str, ...] = ()  # writable, so that `git commit` works
    protected: tuple[str, ...] = ()
    common: str | None = None


def find_repository(workspace: str, user_home: str) -> Repository:
    top = workspace
    while not os.path.lexists(os.path.join(top, ".git")):
        top, below = os.path.dirname(top), top
        if top in (below, user_home):  # a repository of dotfiles is not this project's
            return Repository()
    dot_git = os.path.join(top, ".git")
    if os.path.islink(dot_git):  # a command may have made the link, so it opens nothing
        return Repository((), _controls(os.path.realpath(dot_git)))
    if os.path.isdir(dot_git):
        return Repository((dot_git,), _controls(dot_git), dot_git)
    own = _follow(top, read_small(dot_git).removeprefix("gitdir:"))
    # A command may have written the pointer too. It counts only if the other end points back.
    if _follow(own, read_small(own, "gitdir")) == dot_git:
        common = _follow(own, read_small(own, "commondir"))
        if os.path.dirname(own) == os.path.join(common, "worktrees"):
            return Repository((common,), (dot_git, *_controls(common), *_links(own)), common)
    elif _follow(own, _configured_worktree(own)) == top:  # a submodule
        return Repository((own,), (dot_git, *_controls(own)), own)
    return Repository((), (dot_git, *_controls(own)))


def satellites(common: str) -> list[str]:
    """The same parts of submodules and of other worktrees, which can be too many to mount."""
    found: list[str] = []
    for folder in _folders_in(os.path.join(common, "worktrees")):
        # One that git is still making would seem tampered with, and lose its `commondir`.
        found += _links(folder) if os.path.lexists(os.path.join(folder, "commondir")) else ()
    pending = _folders_in(os.path.join(common, "modules"))
    while pending:
        folder = pending.pop()
        if os.path.exists(os.path.join(folder, "HEAD")):
            found += _controls(folder)
            folder = os.path.join(folder, "modules")
        pending += _folders_in(folder)
    return found


def _controls(folder: str) -> tuple[str, ...]:
    return tuple(os.path.join(folder, name) for name in CONTROLS)


def _links(folder: str) -> tuple[str, ...]:
    return tuple(os.path.join(folder, name) for name in ("commondir", "config.worktree"))


def _folders_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def _configured_worktree(folder: str) -> str:
    for line in read_small(folder, "config").splitlines():
        name, _, value = line.partition("=")
        if name.strip() == "worktree":
            return value.strip().strip('"')
    return ""


def _follow(folder: str, pointer: str) -> str:
    return os.path.realpath(os.path.join(folder, pointer.strip().replace("\0", "")))
