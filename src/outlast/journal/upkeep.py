"""Verifying and backing up a home. Both only read it, so a host may be running."""

import asyncio
import contextlib
import glob
import os
import shutil
import sqlite3
from collections.abc import Iterator

from outlast.errors import StorageError, UsageError
from outlast.home import Home
from outlast.journal import events as e
from outlast.journal.audit import audit
from outlast.journal.reader import Reader
from outlast.journal.schema import explained, open_reader
from outlast.journal.store import Journal
from outlast.messages import ToolCall
from outlast.system import disk

_RESTORED = "This home is a backup. Whatever the session did after it was taken is not recorded."
_TRANSIENT = ("*.db", "*.db-wal", "*.db-shm", "*.db-mark", "*.lock", "*.sock", "*.log")


def verify_home(home: Home) -> list[str]:
    problems = []
    for path in _databases(home):
        try:
            with explained(path), contextlib.closing(open_reader(path)) as database:
                found = database.execute("PRAGMA integrity_check(5)").fetchall()
            problems += [f"{path}: {line}" for (line,) in found if line != "ok"]
            if path == home.journal:
                problems += _verify_journal(path)
        except StorageError as error:
            problems.append(str(error))
    return problems


def _verify_journal(path: str) -> Iterator[str]:
    with contextlib.closing(Reader(path)) as reader:
        reader.database.execute("BEGIN")  # one moment, however much the host writes meanwhile
        for session, head in reader.heads().items():
            try:
                events = (reader.decode(body) for *_, body in reader.chain(session, head))
                yield from audit(events)
            except StorageError as error:
                yield f"Session {session}: {error}"
        (stored,) = reader.database.execute("SELECT count(*) FROM events").fetchone()
        if missing := reader.last_seq() - stored:
            yield f"{missing} events are missing from {path}."


def back_up_home(home: Home, target: str) -> None:
    """Make `target` a home that can be used as it is. A partial copy never has that name."""
    target = os.path.abspath(target)
    if not os.path.exists(home.journal):
        raise UsageError(f"{home.path} holds no journal, so there is nothing to back up.")
    if os.path.lexists(target) and (not os.path.isdir(target) or os.listdir(target)):
        raise UsageError(f"{target} already exists. Name a new folder.")
    if disk.contains(home.path, target):
        raise UsageError("A backup cannot be inside the home. Name a folder elsewhere.")
    copy = Home(f"{target}.partial-{os.urandom(3).hex()}")
    try:
        disk.make_private_folder(copy.path)
        # The journal first: whatever it names was stored before it, and so is copied after it.
        for path in _databases(home):
            _copy_database(path, copy.join(os.path.relpath(path, home.path)))
        ignore = shutil.ignore_patterns(*_TRANSIENT)
        shutil.copytree(home.path, copy.path, True, ignore, _copy_file, dirs_exist_ok=True)
        asyncio.run(_hold_unfinished(copy))
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(target)
        os.rename(copy.path, target)
        disk.sync_folder(os.path.dirname(target))
    except OSError as error:
        raise StorageError(
            f"Cannot back up to {target}: {error}. The home is unchanged."
        ) from error
    finally:
        shutil.rmtree(copy.path, ignore_errors=True)


def _databases(home: Home) -> list[str]:
    stores = sorted(glob.glob(os.path.join(glob.escape(home.objects), "*", "*.db")))
    return [path for path in (home.journal, *stores) if os.path.exists(path)]


def _copy_database(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with (
        explained(path),
        contextlib.closing(open_reader(path)) as source,
        contextlib.closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)


def _copy_file(path: str, target: str) -> None:
    if os.path.isfile(path):
        with contextlib.suppress(FileNotFoundError):  # a spool that was dropped meanwhile
            shutil.copyfile(path, target)
            with open(target, "rb+") as file:
                disk.sync_file(file.fileno())


async def _hold_unfinished(copy: Home) -> None:
    """The original goes on, so the copy must not do by itself what that has done since."""
    journal = Journal(copy.journal)
    for session, live, _ in list(journal.reader.summaries()):
        if not live:
            continue
        calls: dict[str, str] = {}
        for event in journal.history(session):
            if isinstance(event, e.Replied):
                calls = {b.id: b.name for b in event.blocks if isinstance(b, ToolCall)}
            elif isinstance(event, e.Called):
                calls[event.request.id] = event.request.name
            elif isinstance(event, e.Result):
                calls.pop(event.call, None)
        for call, tool in calls.items():
            journal.append(session, e.Parked(call, tool, _RESTORED))
        journal.append(
            session, e.Queued("runtime", f"{_RESTORED} Check before you act.", wake=False)
        )
        journal.append(session, e.Held("suspended", _RESTORED))
    await journal.commit(patient=False)
    journal.close()
