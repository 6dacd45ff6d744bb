"""One snapshot folder, and the record of what it holds. Everything here blocks."""

import contextlib
import functools
import os
import pickle
import stat
from typing import TYPE_CHECKING

from outlast.faults import fault_point
from outlast.sandbox.check import live
from outlast.sandbox.check.listing import (
    COPIED_BYTES,
    COPY,
    FOLDER,
    LIVE_FILE,
    LIVE_FOLDER,
    Contents,
)
from outlast.sandbox.places import remove_tree
from outlast.workspace import versions

if TYPE_CHECKING:
    from outlast.workspace.store import Store

_MOST_UPDATES_RECORDED = 500


class Slot:
    """Its record is a run of updates. It is away during one, so half-done work is made afresh."""

    def __init__(self, folder: str, root: str) -> None:
        self.folder, self.tree = folder, os.path.join(folder, "tree")
        self._root, self._record = root, os.path.join(folder, "record")
        self.contents: Contents = {}
        self.mounted: set[str] = set()  # the paths to lay in from the live disk
        self._updates = 0
        with contextlib.suppress(FileNotFoundError), open(self._record, "rb") as file:
            # Nothing here is synced, so after a restart none of it is trusted.
            if file.readline() == _boot():
                while file.peek(1):
                    added, removed, self.mounted = pickle.load(file)
                    self.contents |= added
                    for path in removed:
                        del self.contents[path]
                    self._updates += 1

    def holds(self, wanted: Contents) -> bool:
        return self._is_sound() and (self.contents is wanted or self.contents == wanted)

    def update(self, wanted: Contents, store: Store, keys: list[bytes]) -> None:
        draft = self._record + ".draft"
        if self._is_sound():
            os.rename(self._record, draft)
        else:
            remove_tree(self.folder)
            os.makedirs(self.tree)
            self.contents, self.mounted, self._updates = {}, set(), 0
        fault_point("check.snapshot.before")
        changed = sorted({path for path, _ in self.contents.items() ^ wanted.items()})
        remade = {p for p in changed if _kind(self.contents, p) != _kind(wanted, p)}
        for path in reversed(changed):
            if path in remade and path in self.contents:
                self._remove(path)
        for path in filter(wanted.__contains__, changed):
            kind, time_ns = wanted[path]
            if path in remade:
                self._make(path, kind, store, keys)
            if time_ns:
                with contextlib.suppress(FileNotFoundError):
                    os.utime(f"{self.tree}/{path}", ns=(time_ns, time_ns), follow_symlinks=False)
        self.contents = wanted
        self._write_record(draft, changed)
        os.rename(draft, self._record)
        fault_point("check.snapshot.after")

    def _is_sound(self) -> bool:
        return self._updates > 0 and os.path.exists(self._record)

    def _write_record(self, path: str, changed: list[str]) -> None:
        adding = 0 < self._updates < _MOST_UPDATES_RECORDED
        with open(path, "ab" if adding else "wb") as file:
            if adding:
                added = {each: self.contents[each] for each in changed if each in self.contents}
                pickle.dump((added, set(changed) - added.keys(), self.mounted), file)
            else:
                file.write(_boot())
                pickle.dump((self.contents, (), self.mounted), file)
        self._updates = self._updates + 1 if adding else 1

    def _remove(self, path: str) -> None:
        self.mounted.discard(path)
        if self.contents[path][0] in (FOLDER, LIVE_FOLDER):
            remove_tree(f"{self.tree}/{path}")
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self.tree}/{path}")

    def _make(self, path: str, kind: str, store: Store, keys: list[bytes]) -> None:
        source, target = f"{self._root}/{path}", f"{self.tree}/{path}"
        if kind in (LIVE_FOLDER, LIVE_FILE):
            self.mounted.add(path)
        if kind in (FOLDER, LIVE_FOLDER):
            os.mkdir(target)
        elif kind == LIVE_FILE:
            _write(target, b"", 0o600)
        elif kind.startswith(COPY):
            if not _copy(source, target, keys):
                self.mounted.add(path)
        elif versions.is_link(kind):
            os.symlink(os.fsdecode(store.read(kind)), target)
        else:  # the store may have it only in a git pack, whose reader is large and slower
            data = live.read_version(source, kind)
            _write(target, store.read(kind) if data is None else data, versions.permissions(kind))


def _kind(contents: Contents, path: str) -> str:
    return contents[path][0] if path in contents else ""


def _copy(source: str, target: str, keys: list[bytes]) -> bool:
    """False if it holds a key: then only a place to mount it is made."""
    if (status := live.status_of(source)) and stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif status and (data := live.read(source, COPIED_BYTES)) is not None:
        secret = any(key in data for key in keys)
        _write(target, b"" if secret else data, stat.S_IMODE(status.st_mode))
        return not secret
    return True


def _write(path: str, data: bytes, mode: int) -> None:
    with open(path, "xb", buffering=1 << 12) as file:
        file.write(data)
        os.chmod(file.fileno(), mode)


@functools.cache
def _boot() -> bytes:
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return file.read()
