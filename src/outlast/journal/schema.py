"""The database's format, and the steps that bring an older one up to it."""

import contextlib
import os
import sqlite3
import urllib.parse
from collections.abc import Iterator, Sequence

from outlast.errors import StorageError
from outlast.journal.mark import Mark

# MIGRATIONS[n] takes format n to format n + 1. A released step is never edited.
MIGRATIONS: Sequence[Sequence[str]] = (
    (
        # `previous` chains a session's events and `crc` covers the body, so that damage
        # shows as damage and never as a shorter history.
        """CREATE TABLE events (
            seq INTEGER PRIMARY KEY, session TEXT NOT NULL, type TEXT NOT NULL, key TEXT,
            previous INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL)""",
        "CREATE INDEX events_by_session ON events (session)",
        "CREATE INDEX events_by_key ON events (key) WHERE key IS NOT NULL",
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY, head INTEGER NOT NULL, live INTEGER NOT NULL, info BLOB)""",
    ),
)


def damaged(path: str, cause: object) -> StorageError:
    return StorageError(
        f"The journal {path} is damaged ({cause}). The file is kept as it is. Run `outlast doctor "
        "--verify` to see what is affected, then restore a backup or move the home aside."
    )


def storage_error(path: str, error: sqlite3.Error) -> StorageError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
        return StorageError(
            f"Cannot write the journal {path}: {error}. Free some space or check the disk; "
            "work carries on once it can be written."
        )
    if name.startswith("SQLITE_BUSY"):
        return StorageError(f"Another program has locked the journal {path}. Close it.")
    return damaged(path, error)


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise storage_error(path, error) from error


def open_reader(path: str) -> sqlite3.Connection:
    address = f"file:{urllib.parse.quote(path.replace(os.sep, '/'))}?mode=ro"
    return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)


def open_writer(path: str, migrations: Sequence[Sequence[str]] = MIGRATIONS) -> sqlite3.Connection:
    with explained(path):
        mark, version, last_seq = Mark(path), 0, 0
        if os.path.exists(path):
            # Read-only, since closing a writer would checkpoint a file that we may not understand.
            with contextlib.closing(open_reader(path)) as reader:
                (version,) = reader.execute("PRAGMA user_version").fetchone()
                if 0 < version <= len(migrations):
                    last_seq = reader.execute("SELECT max(seq) FROM events").fetchone()[0] or 0
        if version > len(migrations):
            raise StorageError(
                f"The journal {path} has format {version}, and this Outlast reads up to "
                f"{len(migrations)}. It was not touched. Upgrade Outlast."
            )
        mark.check(last_seq)
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=1)
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("PRAGMA synchronous=FULL")
        database.execute("PRAGMA fullfsync=ON")
        # A log that is written over syncs twice as fast as one that is still growing.
        database.execute("PRAGMA wal_autocheckpoint=128")
        database.execute("PRAGMA cache_size=-512")
        for number, statements in enumerate(migrations[version:], version + 1):
            with database:
                database.execute("BEGIN IMMEDIATE")
                for statement in statements:
                    database.execute(statement)
                database.execute(f"PRAGMA user_version={number}")
        return database
