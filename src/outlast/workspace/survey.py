"""Comparing the folder with the accepted tree, and bringing the tree up to date."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from outlast.errors import Refused
from outlast.system.beneath import open_folder
from outlast.workspace import moves
from outlast.workspace.files import TEMPORARY_NAME, look, status_of
from outlast.workspace.ignore import IgnoreRules
from outlast.workspace.repositories import Tracked
from outlast.workspace.store import FOLDER, IGNORED, NO_ENTRY, REPOSITORY, Entry, Store, tree_term
from outlast.workspace.versions import (
    ABSENT,
    FOUND,
    USER,
    Author,
    Change,
    Revision,
    blob_of,
    is_covered,
    join,
    lineage,
    split,
)

if TYPE_CHECKING:
    from outlast.system.beneath import Folder

STORE_LIMIT_BYTES = 4 * 2**30
ENTRY_LIMIT = 1_000_000
DEPTH_LIMIT = 200


def room_bytes(store: Store) -> int:
    return STORE_LIMIT_BYTES - store.size_bytes()


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino}/{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"


class Survey:
    """One pass, inside one transaction of the store."""

    def __init__(
        self,
        root: str,
        store: Store,
        rules: IgnoreRules,
        secrets: Sequence[bytes],
        watch: Callable[[str], None],
    ) -> None:
        self._root, self._store, self._rules = root, store, rules
        self._secrets, self._watch = secrets, watch
        self._tracked = Tracked(root)
        self._first = store.head()[0] == 0
        self._borrowing = self._first and os.path.isdir(store.packs.folder)
        self._room_bytes = room_bytes(store)
        self.repositories_changed = False
        self._now_ns = time.time_ns()
        self._entries_seen = self._first_terms = 0
        self._done: set[str] = set()
        self._changes: dict[str, Change] = {}
        self._found: dict[str, Change] = {}
        self._vacated: dict[str, str] = {}  # ignored paths, by the inode that they had
        self._empty_folders: list[str] = []
        self.met_hard_link = False

    def everything(self) -> None:
        self._walk("", newly_visible=False)

    def some(self, paths: Iterable[str]) -> None:
        for path in sorted(paths):
            above, name = split(path)
            if above in self._done or (above and self._store.entry(above)[0] != FOLDER):
                continue  # settled along with a folder above it, or out of view
            # If its folder has gone too, that comes as a change of its own.
            with suppress(OSError), open_folder(self._root, above) as folder:
                status, entry = status_of(folder, name), self._store.entry(path)
                if visit := self._visit(folder, path, status, entry, False):
                    self._walk(*visit)

    def finish(self, author: Author, looked_ns: int = 0) -> list[Revision]:
        """`looked_ns` is when the tree was last known to match the folder."""
        if self._vacated and self._changes:
            self._cover_moves(looked_ns)
        for path in self._empty_folders if self._first or author == USER else ():
            if not self._store.is_pinned(f"{path}/"):
                self._store.pin(f"{path}/")  # an undo that empties it again must leave it
        if self._first:
            self._store.set_note("root", self._root)
            return [self._store.add_revision(FOUND, [], self._first_terms)]
        return [
            self._store.add_revision(who, real)
            for who, changes in ((FOUND, self._found), (author, self._changes))
            if (real := [change for change in changes.values() if change.before != change.after])
        ]

    def _cover_moves(self, looked_ns: int) -> None:
        """An ignored file that moved into view is given a past at its old path."""
        new = {path: after for path, before, after in self._changes.values() if not before}
        looked_ns = max(looked_ns, int(self._store.last_revision().time * 1e9))
        origins = moves.origins(self._root, new, self._vacated, looked_ns)
        refilled = [old for old in origins.values() if os.path.lexists(f"{self._root}/{old}")]
        for name in (names := {name for old in refilled for name in lineage(old)}):
            self._store.pin(name)
        self._done.clear()
        self.some(names)
        for path, old in origins.items():
            now = self._store.entry(old)[0]
            self._found[old] = Change(old, ABSENT, new[path])
            self._changes[old] = Change(old, new[path], now if ":" in now else ABSENT)

    def _walk(self, path: str, newly_visible: bool) -> None:
        self._done.add(path)
        if path.count("/") >= DEPTH_LIMIT:
            return
        self._watch(path)
        self._rules.forget(path)
        known, inner = self._store.entries(path), []
        # A folder's stamp names the rules that its entries were judged by.
        rules = self._rules.fingerprint(path)
        same_rules = self._store.entry(path)[1] == rules
        try:
            with open_folder(self._root, path) as folder:
                names = os.listdir(os.path.join(self._root, path))
                self._count(len(names))
                self._empty_folders += [] if names else [path]
                for name in names:
                    entry, status = known.pop(name, NO_ENTRY), status_of(folder, name)
                    if same_rules and status and stamp_of(status) == entry[1]:
                        continue
                    if visit := self._visit(folder, join(path, name), status, entry, newly_visible):
                        inner.append(visit)
        except OSError:
            if not path:
                raise
            return  # closed to us, or a junction: what was known of it stands
        if path and not same_rules:
            self._store.set_entry(path, FOLDER, rules)
        for name, (version, _) in known.items():
            self._settle(join(path, name), version, ABSENT)
        for visit in inner:
            self._walk(*visit)

    def _count(self, entries: int) -> None:
        self._entries_seen += entries
        if self._entries_seen > ENTRY_LIMIT:
            raise Refused(
                f"{self._root} holds more than {ENTRY_LIMIT:,} files that are not ignored. "
                "Work in a smaller folder, or list the big ones in .gitignore."
            )

    def _visit(
        self,
        folder: Folder,
        path: str,
        status: os.stat_result | None,
        entry: Entry,
        newly_visible: bool,
    ) -> tuple[str, bool] | None:
        """Settle one name. For a folder, returns the arguments for walking it."""
        (known, known_stamp), name = entry, split(path)[1]
        status = None if name == TEMPORARY_NAME else status
        if status is None or name.lower() == ".git":
            self._settle(path, known, ABSENT if status is None else REPOSITORY)
            return None
        is_folder = stat.S_ISDIR(status.st_mode)
        if self._rules.is_ignored(path, is_folder) and not self._is_kept(path, known):
            if (IGNORED, inode := str(status.st_ino)) != entry:
                self._settle(path, known, IGNORED, inode, found=True)
            return None
        newly_visible |= known == IGNORED
        if is_folder:
            self._settle(path, known, FOLDER)
            return path, newly_visible
        stamp = stamp_of(status)
        if stamp != known_stamp:
            self.met_hard_link |= status.st_nlink > 1
            version = self._keep(*look(folder, name, status, self._secrets), known, path)
            if (version, stamp := self._trusted(status, stamp)) != entry:
                self._settle(path, known, version, stamp, newly_visible)
        return None

    def _is_kept(self, path: str, known: str) -> bool:
        """An ignored path is covered if a file tool has changed it, or git tracks it."""
        if self._store.is_pinned(path):
            return True
        if known == IGNORED or path not in self._tracked:
            return False
        self._store.pin(path)
        return True

    def _keep(self, version: str, data: bytes | None, known: str, path: str) -> str:
        if version != known and data is not None and is_covered(version):
            blob = blob_of(version)
            if not (self._borrowing and self._store.packs.holds(blob)):
                if self._room_bytes <= 0 and not self._store.is_pinned(path):
                    return f"quota:{blob}"
                self._room_bytes -= self._store.put(blob, data)
        return version

    def _trusted(self, status: os.stat_result, stamp: str) -> str:
        """A file may change again within one tick of the file system's clock, and look the same."""
        tick_ns = 20_000_000 if status.st_mtime_ns % 1_000_000_000 else 2_000_000_000
        fresh = abs(self._now_ns - max(status.st_mtime_ns, status.st_ctime_ns)) < tick_ns
        return f"{status.st_ino}/" if fresh or status.st_ctime_ns > self._now_ns else stamp

    def _settle(
        self, path: str, known: str, version: str, stamp: str = "", found: bool = False
    ) -> None:
        if known == version and not stamp:
            return
        if known == IGNORED and version in (ABSENT, IGNORED):
            self._vacated[self._store.entry(path)[1]] = path
        self._store.set_entry(path, version, stamp)
        self.repositories_changed |= REPOSITORY in (known, version)
        if known == FOLDER and version != FOLDER:
            for name, (inner, _) in self._store.entries(path).items():
                self._settle(join(path, name), inner, ABSENT, found=found)
        before, after = (text if ":" in text else ABSENT for text in (known, version))
        if self._first:
            self._first_terms += tree_term(path, after) - tree_term(path, before)
        elif before != after:
            changes = self._found if found else self._changes
            earliest = changes[path].before if path in changes else before
            changes[path] = Change(path, earliest, after)
