"""Verifying and backing up a home. Both only read it, so a host may be running."""

import asyncio
import contextlib
import glob
import hashlib
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator

from outlast.errors import StorageError, UsageError
from outlast.faults import fault_point
from outlast.home import Home
from outlast.journal import events as e
from outlast.journal.audit import audit
from outlast.journal.mark import Mark
from outlast.journal.reader import Reader
from outlast.journal.schema import explained, open_reader
from outlast.journal.store import Journal
from outlast.messages import ToolCall
from outlast.system import disk

_RESTORED = "This home is a backup. Whatever the session did after it was taken is not recorded."
_TRANSIENT = ("*.db", "*.db-wal", "*.db-shm", "*.db-mark", "*.lock", "*.sock", "*.log")
_REMADE = ("snapshots", "scratch")  # by the next `check`; they change while they would be copied


def verify_home(home: Home) -> list[str]:
    problems = []
    for path in _databases(home):
        try:
            with explained(path), contextlib.closing(open_reader(path)) as database:
                found = database.execute("PRAGMA integrity_check(5)").fetchall()
            problems += [f"{path}: {line}" for (line,) in found if line != "ok"]
            problems += _verify_journal(path) if path == home.journal else _verify_store(path)
        except StorageError as error:
            problems.append(str(error))
    try:
        if not os.path.exists(home.journal):
            Mark(home.journal).check(0)
    except StorageError as error:
        problems.append(str(error))
    return problems


def _verify_journal(path: str) -> Iterator[str]:
    mark = Mark(path)
    with explained(path), contextlib.closing(Reader(path)) as reader:
        reader.database.execute("BEGIN")  # one moment, however much the host writes meanwhile
        mark.check(reader.last_seq())
        heads = reader.heads()
        ends = reader.database.execute("SELECT session, max(seq) FROM events GROUP BY session")
        for session, last in ends:
            if heads.get(session) != last:
                yield f"{path}: the summary of session {session} does not end at its event {last}."
        for session, head in heads.items():
            try:
                events = (reader.decode(body) for *_, body in reader.chain(session, head))
                yield from audit(events)
            except StorageError as error:
                yield f"Session {session}: {error}"
        (stored,) = reader.database.execute("SELECT count(*) FROM events").fetchone()
        if missing := reader.last_seq() - stored:
            yield f"{missing} events are missing from {path}."


def _verify_store(path: str) -> Iterator[str]:
    """The copies that `diff` and `undo` rely on. Both kinds carry a checksum of their own."""
    with explained(path), contextlib.closing(open_reader(path)) as store:
        has_tables = store.execute("PRAGMA user_version").fetchone()[0]
        for blob, deflated in store.execute("SELECT id, deflated FROM blobs") if has_tables else ():
            try:
                zlib.decompress(deflated)
            except zlib.error, TypeError:
                yield f"{path}: the file version {blob} is damaged."
    for pack in glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "pack", "*.pack")):
        if not _is_whole(pack):
            yield f"{pack} is damaged, and so is the repository's pack of that name."


def _is_whole(pack: str) -> bool:
    """A pack ends with the SHA-1 of all that comes before."""
    digest = hashlib.sha1(usedforsecurity=False)
    with open(pack, "rb") as file:
        left = os.fstat(file.fileno()).st_size - digest.digest_size
        while left > 0 and (data := file.read(min(left, 2**20))):
            digest.update(data)
            left -= len(data)
        return file.read() == digest.digest()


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
        ignore = shutil.ignore_patterns(*_TRANSIENT, *_REMADE)
        shutil.copytree(home.path, copy.path, True, ignore, _copy_file, dirs_exist_ok=True)
        asyncio.run(_hold_unfinished(copy))
        for folder, _, _ in os.walk(copy.path):
            disk.sync_folder(folder)
        fault_point("backup.publish.before")
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(target)
        os.rename(copy.path, target)
        disk.sync_folder(os.path.dirname(target))
        fault_point("backup.publish.after")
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
