"""What a snapshot holds: the accepted tree, and what the tree leaves out, from the live folder."""

import collections
import contextlib
import functools
import os
import stat
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from outlast.errors import NotFound
from outlast.sandbox.check import live
from outlast.workspace import versions
from outlast.workspace.survey import stamp_of
from outlast.workspace.watch import Watcher

if TYPE_CHECKING:
    from outlast.workspace.store import Store

FOLDER, LIVE_FOLDER, LIVE_FILE, COPY = "folder", "live folder", "live file", "copy"
# A mounted folder cannot be deleted, as builds like to do, so the small ones are copied.
COPIED_ENTRIES, COPIED_BYTES = 1000, 32 << 20
_A_FOLDER = (FOLDER, 0)

# By relative path: a version or one of the words above, and the time to give it. Times follow the
# live files, so that build tools find their ignored outputs as fresh or as stale as they are.
Contents = dict[str, tuple[str, int]]


class Listing:
    """One workspace's. After the first time, it looks only at what has changed. It blocks."""

    def __init__(self, root: str) -> None:
        self._root, self._watcher = root, Watcher(root)
        self._start_again()

    def _start_again(self) -> None:
        self._tree = ""
        self._files: Contents = {}
        self._unsettled: dict[str, str] = {}  # versions that are not live, or are only live
        self._parents = collections.Counter[str]()
        self._watched: set[str] = set()
        self._ignored: dict[str, Contents] = {}
        self._linked: set[str] = set()  # ignored paths that can change by another name, unseen
        self._last: tuple[object, Contents] = (None, {})

    def close(self) -> None:
        self._watcher.close()

    def list(self, store: Store, tree: str) -> Contents:
        """What it returns is never changed afterwards."""
        touched = self._watcher.drain()
        state = (store, tree, store.query("SELECT total_changes()"))
        if touched == set() and state == self._last[0] and not (self._unsettled or self._linked):
            return self._last[1]
        changes = self._changes(store, tree, touched)
        folders = store.folders()
        for path, version in changes.items():
            if self._files.pop(path, None):
                self._parents[_above(path)] -= 1
            self._unsettled.pop(path, None)
            if version != versions.ABSENT:
                self._watch(_above(path))
        self._look_at(store, changes)

        contents = self._files.copy()
        _add_folders(contents, +self._parents)
        if tree == store.head()[1]:  # for the empty ones, which no tree names
            _add_folders(contents, (each for each in folders if _fits(each, contents)))
        repositories = [versions.join(folder, ".git") for folder in store.repositories()]
        known = {top: held for top, held in self._ignored.items() if top not in self._linked}
        self._ignored, self._linked = {}, set()
        for top in (*repositories, *store.ignored()):
            if top not in contents and _fits(top, contents):
                self._ignored[top] = known.get(top) or self._from_live(top)
                _add_folders(contents, [_above(top)])
                contents |= self._ignored[top]
        self._tree, self._last = tree, (state, contents)
        return contents

    def _changes(self, store: Store, tree: str, touched: set[str] | None) -> dict[str, str]:
        """Each path to look at again, with its version in the tree."""
        if touched is not None and self._tree:
            with contextlib.suppress(NotFound):  # the history has been pruned
                accepted = store.diff_trees(self._tree, tree)
                return self._forget(touched) | self._unsettled | accepted
        self._start_again()
        self._watch("")
        return store.list_tree(tree)

    def _forget(self, touched: set[str]) -> dict[str, str]:
        if moved := tuple(f"{path}/" for path in touched & self._watched):
            known = (*self._files, *self._ignored, *self._watched)
            touched = touched | {path for path in known if path.startswith(moved)}
            self._watched -= touched
        for path in touched:
            for each in versions.lineage(path):
                self._ignored.pop(each, None)
        return {path: self._files[path][0] for path in touched if path in self._files}

    def _look_at(self, store: Store, files: dict[str, str]) -> None:
        entries, now_ns = functools.lru_cache(maxsize=1)(store.entries), time.time_ns()
        for path, version in files.items():
            if version == versions.ABSENT:
                continue
            (folder, name), status = versions.split(path), live.status_of(f"{self._root}/{path}")
            if not versions.is_covered(version):
                self._unsettled[path] = version
                if not (status and stat.S_ISREG(status.st_mode)):
                    continue
                self._files[path] = (LIVE_FILE, 0)
            elif status and (
                (not self._tree and entries(folder).get(name) == (version, stamp_of(status)))
                or _holds(f"{self._root}/{path}", status, version)
            ):
                self._files[path] = (version, status.st_mtime_ns)
            else:  # what was built from the live file is stale for this one
                self._files[path], self._unsettled[path] = (version, now_ns), version
            self._parents[folder] += 1

    def _watch(self, folder: str) -> None:
        if folder not in self._watched:
            if folder:
                self._watch(_above(folder))
            self._watcher.watch(folder)
            self._watched.add(folder)

    def _from_live(self, top: str) -> Contents:
        self._watch(_above(top))
        contents: Contents = {}
        pending, size_bytes = [top], 0
        while pending:
            if (status := live.status_of(f"{self._root}/{(path := pending.pop())}")) is None:
                continue
            if stat.S_ISDIR(status.st_mode):
                if os.path.basename(top) == ".git":
                    return {top: (LIVE_FOLDER, 0)}
                contents[path] = _A_FOLDER
                self._watch(path)
                with contextlib.suppress(OSError):
                    pending += [f"{path}/{name}" for name in os.listdir(f"{self._root}/{path}")]
            elif stat.S_ISREG(status.st_mode) and os.path.basename(path).startswith(".env"):
                contents[path] = (LIVE_FILE, 0)  # no copy of the user's secrets is kept
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                size_bytes += status.st_size
                if status.st_nlink > 1:
                    self._linked.add(top)
                stamp = f"{COPY} {status.st_ino} {status.st_ctime_ns}"
                contents[path] = (stamp, status.st_mtime_ns)
            if len(contents) + len(pending) > COPIED_ENTRIES or size_bytes > COPIED_BYTES:
                self._linked.discard(top)
                return {top: (LIVE_FOLDER if contents.get(top) == _A_FOLDER else LIVE_FILE, 0)}
        return contents


def _above(path: str) -> str:
    return path.rpartition("/")[0]


def _add_folders(contents: Contents, folders: Iterable[str]) -> None:
    for folder in folders:
        while folder and folder not in contents:
            contents[folder] = _A_FOLDER
            folder = _above(folder)


def _fits(path: str, contents: Contents) -> bool:
    """On an older tree, a file or a link may stand where a folder on the way now is."""
    while (path := _above(path)) and path not in contents:
        pass
    return not path or contents[path] == _A_FOLDER


def _holds(path: str, status: os.stat_result, version: str) -> bool:
    if stat.S_ISLNK(status.st_mode):
        return versions.is_link(version)
    return live.read_version(path, version) is not None
