"""One workspace's accepted tree, its history and the bytes of both, in one SQLite file.

A change is one transaction and so one fsync, however many files it holds. Every method blocks and
may be called from any thread.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import fsdecode, fsencode
from typing import Any

from outlast.errors import DiskTrouble, NotFound, StorageError
from outlast.faults import fault_point
from outlast.home import Home
from outlast.workspace.packs import Packs
from outlast.workspace.versions import ABSENT, FOUND, Author, Change, Revision, blob_of, join, split

# Besides versions, `entries` holds these, so that a folder's rows can be compared with its listing.
FOLDER, IGNORED, REPOSITORY = "folder", "ignored", "repository"
_IS_FILE = "version LIKE '%:%'"
NO_TREE = "0"
_DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
SCHEMA_VERSION = 1
RECENT = 100  # how far back in one file's history a tool call looks, so that its cost is bounded
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    folder BLOB, name BLOB, version TEXT, stamp TEXT, PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS marks ON entries (version) WHERE NOT {_IS_FILE};
CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, deflated BLOB);
CREATE TABLE IF NOT EXISTS revisions (
    number INTEGER PRIMARY KEY, tree TEXT, time REAL,
    kind TEXT, session TEXT, call TEXT, label TEXT);
CREATE INDEX IF NOT EXISTS revisions_by_session ON revisions (session, call);
CREATE TABLE IF NOT EXISTS changes (
    revision INTEGER, path BLOB, before TEXT, after TEXT, PRIMARY KEY (revision, path))
    WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS changes_by_path ON changes (path, revision);
CREATE TABLE IF NOT EXISTS pinned (path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json TEXT);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""

Entry = tuple[str, str]  # a version or a mark, and the stamp of the file that it was read from
NO_ENTRY: Entry = (ABSENT, "")


def store_folder(home: Home, root: str) -> str:
    return os.path.join(home.objects, hashlib.sha256(fsencode(root)).hexdigest()[:16])


def database_path(folder: str) -> str:
    return os.path.join(folder, "store.db")


def tree_term(path: str, version: str) -> int:
    """A tree's id is the sum of its files' terms, so a change updates it without a listing."""
    if version == ABSENT:
        return 0
    return int.from_bytes(hashlib.sha256(fsencode(f"{path}\0{version}")).digest()[:20])


class Store:
    def __init__(self, folder: str, busy_timeout_s: float = 600) -> None:
        self.folder = folder
        self.packs = Packs(folder)
        self._lock = threading.RLock()
        self._durable: bool | None = None
        with self._guarded():
            self._db = sqlite3.connect(
                database_path(folder),
                timeout=busy_timeout_s,
                isolation_level=None,
                check_same_thread=False,
            )
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > SCHEMA_VERSION:
                raise StorageError(f"{folder} is from a newer Outlast. Upgrade to use it.")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -512;"
                "PRAGMA journal_size_limit = 8388608; PRAGMA synchronous = NORMAL;"
            )
            if not found:
                self._db.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()
            self.packs.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                raise self._unusable(error) from error

    def _unusable(self, error: sqlite3.Error) -> StorageError:
        may_pass = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS
        return (DiskTrouble if may_pass else StorageError)(
            f"Cannot use the workspace's history in {self.folder}: {error}. Make room if the disk "
            "is full. If it is damaged, run `outlast host stop` and move that folder away."
        )

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        """One that is not durable survives a kill, and a power cut after the next durable one."""
        with self._guarded():
            if durable != self._durable:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield
                fault_point("workspace.record.before")
            fault_point("workspace.record.after")

    def query(self, sql: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from error

    def size_bytes(self) -> int:
        return os.path.getsize(database_path(self.folder))

    def note(self, name: str) -> Any:
        rows = self.query("SELECT json FROM notes WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set_note(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def put(self, blob: str, data: bytes) -> int:
        """Inside a transaction. Returns the bytes that it took."""
        if self._db.execute("SELECT 1 FROM blobs WHERE id = ?", (blob,)).fetchone():
            return 0
        deflated = zlib.compress(data, 1 if len(data) > 256 else 0)
        self._db.execute("INSERT INTO blobs VALUES (?, ?)", (blob, deflated))
        return len(deflated)

    def read(self, version: str) -> bytes:
        if version == ABSENT:
            return b""
        rows = self.query("SELECT deflated FROM blobs WHERE id = ?", blob_of(version))
        try:
            return zlib.decompress(rows[0][0]) if rows else self.packs.read(blob_of(version))
        except zlib.error as error:
            raise StorageError(f"{self.folder} has a damaged file version, {version}.") from error

    def entry(self, path: str) -> Entry:
        sql = "SELECT version, stamp FROM entries WHERE folder = ? AND name = ?"
        rows: list[Entry] = self.query(sql, *map(fsencode, split(path)))
        return rows[0] if rows else NO_ENTRY

    def entries(self, folder: str) -> dict[str, Entry]:
        sql = "SELECT name, version, stamp FROM entries WHERE folder = ?"
        return {fsdecode(row[0]): row[1:] for row in self.query(sql, fsencode(folder))}

    def set_entry(self, path: str, version: str, stamp: str = "") -> None:
        folder, name = map(fsencode, split(path))
        if version == ABSENT:
            self._db.execute("DELETE FROM entries WHERE folder = ? AND name = ?", (folder, name))
        else:
            row = (folder, name, version, stamp)
            self._db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)

    def pin(self, path: str) -> None:
        """Inside a transaction. From now on the path is covered, whatever the ignore rules say."""
        self._db.execute("REPLACE INTO pinned VALUES (?)", (fsencode(path),))

    def is_pinned(self, path: str) -> bool:
        return bool(self.query("SELECT 1 FROM pinned WHERE path = ?", fsencode(path)))

    def paths(self, where: str, *values: object) -> dict[str, str]:
        rows = self.query(f"SELECT folder, name, version FROM entries WHERE {where}", *values)
        return {join(fsdecode(folder), fsdecode(name)): version for folder, name, version in rows}

    def _marked(self, mark: str) -> list[str]:
        return list(self.paths(f"NOT {_IS_FILE} AND version = ?", mark))

    def ignored(self) -> list[str]:
        return self._marked(IGNORED)

    def folders(self) -> list[str]:
        return self._marked(FOLDER)

    def repositories(self) -> list[str]:
        return [split(path)[0] for path in self._marked(REPOSITORY)]

    def uncovered(self) -> dict[str, str]:
        return self.paths(f"{_IS_FILE} AND version NOT GLOB '[0-9]*'")

    def head(self) -> tuple[int, str]:
        """The last revision's number and tree. Zero until the first import is done."""
        rows = self.query("SELECT number, tree FROM revisions ORDER BY number DESC LIMIT 1")
        return (rows[0][0], rows[0][1]) if rows else (0, NO_TREE)

    def last_revision(self) -> Revision:
        number, tree = self.head()
        found = self.revisions("number = ?", number)
        return found[0] if found else Revision(number, tree, time.time(), FOUND, [])

    def add_revision(self, author: Author, changes: list[Change], terms: int = 0) -> Revision:
        """Inside a transaction. `terms` is for the first import, whose files are no changes."""
        number, tree = self.head()
        for path, before, after in changes:
            terms += tree_term(path, after) - tree_term(path, before)
        tree = f"{(int(tree, 16) + terms) % 2**160:040x}"
        revision = Revision(number + 1, tree, time.time(), author, changes)
        row = (*revision[:3], *author)
        self._db.execute("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self._db.executemany(
            "INSERT INTO changes VALUES (?, ?, ?, ?)",
            ((revision.number, fsencode(path), before, after) for path, before, after in changes),
        )
        return revision

    def revisions(self, where: str, *values: object) -> list[Revision]:
        """Oldest first. The condition may name columns of revisions and of changes."""
        found: list[Revision] = []
        for number, tree, when, kind, session, call, label, path, before, after in self.query(
            "SELECT number, tree, time, kind, session, call, label, path, before, after"
            f" FROM revisions JOIN changes ON revision = number WHERE {where} ORDER BY number",
            *values,
        ):
            if not found or found[-1].number != number:
                found.append(Revision(number, tree, when, Author(kind, session, call, label), []))
            found[-1].changes.append(Change(fsdecode(path), before, after))
        return found

    def history(self, path: str, limit: int = -1) -> list[Revision]:
        """The latest revisions that changed the path, each holding that one change."""
        latest = "SELECT revision FROM changes WHERE path = ?1 ORDER BY revision DESC LIMIT ?2"
        return self.revisions(f"path = ?1 AND revision IN ({latest})", fsencode(path), limit)

    def sessions(self) -> set[str]:
        return {row[0] for row in self.query("SELECT DISTINCT session FROM revisions")}

    def made_by(self, sessions: Iterable[str]) -> list[Revision]:
        return self.revisions(
            "session IN (SELECT value FROM json_each(?))", json.dumps([*sessions])
        )

    def made_in_call(self, author: Author) -> list[Revision]:
        return self.revisions("session = ? AND call = ?", author.session, author.call)

    def list_tree(self, tree: str) -> dict[str, str]:
        with self._lock:
            files = self.paths(_IS_FILE) | self.diff_trees(self.head()[1], tree)
        return {path: version for path, version in files.items() if version != ABSENT}

    def diff_trees(self, old: str, new: str) -> dict[str, str]:
        """The paths that differ, with their versions in the new tree."""
        start, end = self._number_of(old), self._number_of(new)
        earlier: dict[str, str] = {}
        later: dict[str, str] = {}
        for revision in self.revisions("number > ? AND number <= ?", *sorted((start, end))):
            for path, before, after in revision.changes:
                earlier.setdefault(path, before)
                later[path] = after
        wanted = later if start < end else earlier
        return {path: wanted[path] for path in wanted if earlier[path] != later[path]}

    def _number_of(self, tree: str) -> int:
        sql = "SELECT number FROM revisions WHERE tree = ? ORDER BY number DESC LIMIT 1"
        if rows := self.query(sql, tree):
            return int(rows[0][0])
        raise NotFound(f"The tree {tree[:12]} is no longer in the workspace's history.")
