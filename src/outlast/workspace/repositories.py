"""Read-only questions to the user's repositories. pygit2 is loaded only for a real answer."""

import bisect
import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from outlast.workspace.projects import Repository, find_repository
from outlast.workspace.versions import split

if TYPE_CHECKING:
    import pygit2

_GLANCES_BEFORE_PARSING = 50
_MOVES_OF_HEAD = 4  # one command may switch branches and then commit


def locate(root: str, path: str) -> tuple[Repository, str] | None:
    """The repository that a workspace path belongs to, and its name there."""
    repository = find_repository(os.path.normpath(os.path.join(root, split(path)[0])))
    if repository is None:
        return None
    inside = os.path.relpath(os.path.join(root, path), repository.top)
    return repository, inside.replace(os.sep, "/")


class Tracked:
    """Which paths git tracks, or tracks something beneath, whatever the ignore rules say."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._places: dict[str, tuple[_Index, str] | None] = {}
        self._indexes: dict[str, _Index] = {}

    def __contains__(self, path: str) -> bool:
        folder, name = split(path)
        if folder not in self._places:
            self._places[folder] = None
            if found := locate(self._root, path):
                git_dir = found[0].git_dir
                if git_dir not in self._indexes:
                    self._indexes[git_dir] = _Index(os.path.join(git_dir, "index"))
                self._places[folder] = self._indexes[git_dir], found[1].removesuffix(name)
        place = self._places[folder]
        return place is not None and place[0].holds(place[1] + name)


class _Index:
    def __init__(self, path: str) -> None:
        self._path, self._raw, self._glances = path, b"", 0
        self._paths: list[str] | None = None
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                self._raw = file.read(256 * 2**20)

    def holds(self, path: str) -> bool:
        if self._paths is None:
            self._glances += 1
            spelled_out = self._raw[4:8] != b"\0\0\0\4"  # version 4 abbreviates its paths
            if not self._raw or (spelled_out and self._glances < _GLANCES_BEFORE_PARSING):
                name = os.fsencode(path)
                if name + b"\0" not in self._raw and name + b"/" not in self._raw:
                    return False
            self._paths = self._parse()
        place = bisect.bisect_left(self._paths, path + "/")
        return place < len(self._paths) and self._paths[place].startswith(path + "/")

    def _parse(self) -> list[str]:
        import pygit2

        try:
            return sorted(f"{entry.path}/" for entry in pygit2.Index(self._path))
        except pygit2.GitError, OSError, ValueError:  # such as a split or sparse index
            return []


class Committed:
    """What git holds for a path."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._opened: dict[str, pygit2.Repository] = {}
        self._trees: dict[str, list[pygit2.Tree]] = {}

    def blobs(self, path: str) -> tuple[str, str]:
        """The ids in HEAD and in the index."""
        import pygit2

        in_head = in_index = ""
        if found := locate(self._root, path):
            with suppress(pygit2.GitError, OSError, ValueError, KeyError):
                repository, name = self._open(found[0].top), found[1]
                with suppress(KeyError):
                    in_index = str(repository.index[name].id)
                in_head = str(repository.head.peel(pygit2.Tree)[name].id)
        return in_head, in_index

    def lately(self, path: str) -> Iterator[bytes | None]:
        """The file in HEAD, and where HEAD has lately been. None where it did not exist."""
        import pygit2

        if found := locate(self._root, path):
            top, name = found[0].top, found[1]
            with suppress(pygit2.GitError, OSError, ValueError, KeyError):
                repository = self._open(top)
                if top not in self._trees:
                    moves = itertools.islice(repository.references["HEAD"].log(), _MOVES_OF_HEAD)
                    commits = [repository.head.target, *(move.oid_new for move in moves)]
                    self._trees[top] = [repository[each].peel(pygit2.Tree) for each in commits]
                for blob in {tree[name].id if name in tree else None for tree in self._trees[top]}:
                    yield repository.odb.read(blob)[1] if blob else None

    def _open(self, top: str) -> pygit2.Repository:
        import pygit2

        if top not in self._opened:
            self._opened[top] = pygit2.Repository(top)
        return self._opened[top]
