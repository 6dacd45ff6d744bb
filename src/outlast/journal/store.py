"""The journal's one writer.

`append` numbers an event at once; the commit follows on the next pass of the loop, shared by
every session. So events appended with no `await` between them are stored together or not at all.
"""

import asyncio
import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import msgspec

from outlast.errors import StorageError
from outlast.faults import fault_point
from outlast.journal.events import Event, type_name
from outlast.journal.mark import Mark
from outlast.journal.reader import Reader
from outlast.journal.schema import damaged, open_writer, storage_error
from outlast.journal.summary import SessionInfo

EventRow = tuple[int, str, str, str | None, int, int, bytes]
SessionRow = tuple[str, int, bool, bytes | None]

# A commit faster than this is cheaper on the loop than the hop to a thread would be.
QUICK_COMMIT_S = 0.001
RETRY_S = 0.5

_encode = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path
        self._database = open_writer(path)
        self._mark = Mark(path)
        self.reader = Reader(path)
        self.durable_seq = self.seq = self.reader.last_seq()
        self.durable_heads = self.reader.heads()
        self.trouble: StorageError | None = None
        self.summarize: Callable[[str], tuple[bool, SessionInfo] | None] = lambda session: None
        self.on_commit: Callable[[list[str]], None] = lambda sessions: None
        self.on_trouble: Callable[[], None] = lambda: None
        self._heads = dict(self.durable_heads)
        self._uncommitted: list[tuple[Event, EventRow]] = []
        self._waiters: list[tuple[int, bool, asyncio.Future[None]]] = []
        self._scheduled = False
        self._typical_commit_s = 0.0
        self._loop = asyncio.get_running_loop()

    def append[E: Event](self, session: str, event: E) -> E:
        seq = self.seq + 1
        event.seq, event.session, event.time = seq, session, round(time.time(), 3)
        body = _encode(event)
        previous = self._heads.get(session, 0)
        kind = type_name(type(event))
        row = (seq, session, kind, event.lookup_key(), previous, zlib.crc32(body), body)
        self.seq = self._heads[session] = seq
        self._uncommitted.append((event, row))
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._flush)
        return event

    async def commit(self, *, patient: bool = True) -> None:
        """Return once all that was appended is durable. If `patient`, wait out a full disk."""
        if self.durable_seq == self.seq:
            return
        if self.trouble and not patient:
            raise self.trouble
        done = self._loop.create_future()
        self._waiters.append((self.seq, patient, done))
        await done

    def after_commit(self, action: Callable[[], object]) -> None:
        """Run it once all that was appended is durable. Something must just have been."""
        assert self._uncommitted
        done = self._loop.create_future()
        done.add_done_callback(lambda _: action())
        self._waiters.append((self.seq, True, done))

    def read[E: Event](
        self,
        *,
        session: str | None = None,
        types: Sequence[type[E]] = (),
        key: str | None = None,
        after: int = 0,
        limit: int = -1,
        newest_first: bool = False,
    ) -> list[E]:
        """Matching events, uncommitted ones included. Give `session` or `key`: both are indexed."""
        rows = self.reader.rows(
            through=self.durable_seq,
            session=session,
            types=[type_name(kind) for kind in types],
            key=key,
            after=after,
            limit=limit,
            newest_first=newest_first,
        )
        stored = [self.reader.decode(body) for *_, body in rows]
        recent = [
            event
            for event, row in self._uncommitted
            if event.seq > after
            and session in (None, event.session)
            and key in (None, row[3])
            and (not types or type(event) in types)
        ]
        found = recent[::-1] + stored if newest_first else stored + recent
        return cast(list[E], found if limit < 0 else found[:limit])

    def history(self, session: str) -> Iterator[Event]:
        head = self.durable_heads.get(session, 0)
        for seq, *_ in self.reader.rows(session=session, after=head, through=self.durable_seq):
            raise damaged(self.path, f"session {session} is said to end before its event {seq}")
        for _, _, body in self.reader.chain(session, head):
            yield self.reader.decode(body)
        yield from [event for event, _ in self._uncommitted if event.session == session]

    def close(self) -> None:
        self.reader.close()
        self._mark.close()
        self._database.close()

    def _flush(self) -> None:
        events = [row for _, row in self._uncommitted]
        sessions = [self._session_row(session) for session in {row[1] for row in events}]
        if self._typical_commit_s < QUICK_COMMIT_S:
            self._finish(events, sessions, self._write(events, sessions))
        else:
            work = self._loop.run_in_executor(None, self._write, events, sessions)
            work.add_done_callback(lambda _: self._finish(events, sessions, work.result()))

    def _session_row(self, session: str) -> SessionRow:
        live, info = self.summarize(session) or (False, None)
        return session, self._heads[session], live, _encode(info) if info else None

    def _write(self, events: list[EventRow], sessions: list[SessionRow]) -> sqlite3.Error | None:
        database = self._database
        try:
            with database:
                database.execute("BEGIN IMMEDIATE")
                # REPLACE, because a commit that reported an I/O error may still have landed.
                database.executemany("REPLACE INTO events VALUES (?,?,?,?,?,?,?)", events)
                database.executemany(
                    "INSERT INTO sessions VALUES (?1,?2,?3,?4) ON CONFLICT (id) DO UPDATE SET "
                    "head=?2, live=iif(?4 IS NULL, live, ?3), info=coalesce(?4, info)",
                    sessions,
                )
                fault_point("journal.commit.before")
                began = time.perf_counter()
        except sqlite3.Error as error:
            return error
        took_s = min(time.perf_counter() - began, 4 * QUICK_COMMIT_S)  # one checkpoint is no trend
        self._typical_commit_s += (took_s - self._typical_commit_s) / 8
        fault_point("journal.commit.after")
        self._mark.move(events[-1][0])
        return None

    def _finish(
        self, events: list[EventRow], sessions: list[SessionRow], error: sqlite3.Error | None
    ) -> None:
        was_troubled = self.trouble is not None
        self.trouble = storage_error(self.path, error) if error else None
        if error is None:
            del self._uncommitted[: len(events)]
            self.durable_seq = events[-1][0]
            self.durable_heads.update((row[0], row[1]) for row in sessions)
            self.on_commit([row[0] for row in sessions])
        if was_troubled != (error is not None):
            log.warning("%s", self.trouble or "The journal can be written again.")
            self.on_trouble()
        self._wake_waiters()
        if error is not None:
            self._loop.call_later(RETRY_S, self._flush)
        elif self._uncommitted:
            self._loop.call_soon(self._flush)
        else:
            self._scheduled = False

    def _wake_waiters(self) -> None:
        waiters, self._waiters = self._waiters, []
        for seq, patient, done in waiters:
            if done.cancelled():
                continue
            if seq <= self.durable_seq:
                done.set_result(None)
            elif self.trouble and not patient:
                done.set_exception(self.trouble)
            else:
                self._waiters.append((seq, patient, done))
