"""Which parts of a git repository a command needs, and which would let it run code outside."""

import os
from typing import NamedTuple

_POINTER_LIMIT_BYTES = 1 << 16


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
    own = _follow(top, _read(dot_git).removeprefix("gitdir:"))
    # A command may have written the pointer too. It counts only if the other end points back.
    if _follow(own, _read(os.path.join(own, "gitdir"))) == dot_git:
        common = _follow(own, _read(os.path.join(own, "commondir")))
        if os.path.dirname(own) == os.path.join(common, "worktrees"):
            return Repository((common,), (dot_git, *_controls(common), *_links(own)), common)
    elif _follow(own, _configured_worktree(own)) == top:  # a submodule
        return Repository((own,), (dot_git, *_controls(own)), own)
    return Repository((), (dot_git, *_controls(own)))


def satellites(common: str) -> list[str]:
    """The same parts of submodules and of other worktrees, which can be too many to mount."""
    found: list[str] = []
    for folder in _folders_in(os.path.join(common, "worktrees")):
        found += _links(folder)
    pending = _folders_in(os.path.join(common, "modules"))
    while pending:
        folder = pending.pop()
        if os.path.exists(os.path.join(folder, "HEAD")):
            found += _controls(folder)
            folder = os.path.join(folder, "modules")
        pending += _folders_in(folder)
    return found


def _controls(folder: str) -> tuple[str, ...]:
    # Git reads its hooks and config from wherever `commondir` points, in any repository.
    names = ("hooks", "config", "config.worktree", "commondir")
    return tuple(os.path.join(folder, name) for name in names)


def _links(folder: str) -> tuple[str, ...]:
    return tuple(os.path.join(folder, name) for name in ("commondir", "config.worktree"))


def _folders_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def _configured_worktree(folder: str) -> str:
    for line in _read(os.path.join(folder, "config")).splitlines():
        name, _, value = line.partition("=")
        if name.strip() == "worktree":
            return value.strip().strip('"')
    return ""


def _follow(folder: str, pointer: str) -> str:
    return os.path.realpath(os.path.join(folder, pointer.strip().replace("\0", "")))


def _read(path: str) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(_POINTER_LIMIT_BYTES))
