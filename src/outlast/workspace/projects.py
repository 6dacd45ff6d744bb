"""What can be told about a git repository from its plain files, running and loading nothing."""

import os
from typing import NamedTuple

from outlast.system import disk


class Repository(NamedTuple):
    top: str
    git_dir: str  # this worktree's HEAD and index
    common_dir: str  # the objects, refs and configuration that all worktrees share


def read_small(*names: str) -> str:
    """A file of git's as text, or "" if it is no ordinary, readable file."""
    path = os.path.join(*names)
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            return file.read(16 * 2**20)
    except OSError:
        return ""


def repository_at(top: str) -> Repository | None:
    git_dir = os.path.join(top, ".git")
    if pointer := read_small(git_dir).removeprefix("gitdir:").strip():
        git_dir = os.path.normpath(os.path.join(top, pointer.replace("\0", "")))
    if not os.path.isfile(os.path.join(git_dir, "HEAD")):
        return None
    common = read_small(git_dir, "commondir").strip().replace("\0", "")
    return Repository(top, git_dir, os.path.normpath(os.path.join(git_dir, common)))


def find_repository(path: str) -> Repository | None:
    """The innermost repository that holds the path."""
    while (repository := repository_at(path)) is None:
        path, below = os.path.dirname(path), path
        if path == below:
            return None
    return repository


def prefix_in_repository(root: str) -> str:
    """What git puts before a path of this folder: "" or "some/folder/"."""
    repository = find_repository(root)
    inside = os.path.relpath(root, repository.top) if repository else "."
    return "" if inside == "." else inside.replace(os.sep, "/") + "/"


def project_of(root: str) -> str:
    """The same for every worktree and subfolder of a repository; otherwise the folder itself."""
    repository = find_repository(root)
    if repository is None:
        return root
    common = disk.canonical(repository.common_dir)
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def position(repository: Repository) -> str:
    """Text that changes when HEAD or the stash moves."""
    head = read_small(repository.git_dir, "HEAD").strip()
    branch = resolve(repository, head.removeprefix("ref: ")) if head.startswith("ref: ") else ""
    tables = read_small(repository.common_dir, "reftable", "tables.list")
    return " ".join((head, branch, resolve(repository, "refs/stash"), tables))


def resolve(repository: Repository, ref: str) -> str:
    """Empty if it is missing, or kept in a reftable."""
    if loose := read_small(repository.common_dir, ref).strip():
        return loose
    before, found, _ = read_small(repository.common_dir, "packed-refs").partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""
