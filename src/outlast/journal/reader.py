"""Queries over committed events. Every row is checked before it is believed."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence

import msgspec

from outlast.journal.events import Event, decode_event
from outlast.journal.schema import damaged, explained, open_reader
from outlast.journal.summary import SessionInfo

_decode_info = msgspec.json.Decoder(SessionInfo).decode


class Reader:
    def __init__(self, path: str) -> None:
        self.path = path
        with explained(path):
            self.database: sqlite3.Connection = open_reader(path)
            self.database.execute("PRAGMA cache_size=-512")

    def last_seq(self) -> int:
        with explained(self.path):
            return int(self.database.execute("SELECT max(seq) FROM events").fetchone()[0] or 0)

    def heads(self) -> dict[str, int]:
        """The last event of each session, and of the host."""
        with explained(self.path):
            return dict(self.database.execute("SELECT id, head FROM sessions"))

    def summaries(self) -> Iterator[tuple[str, bool, SessionInfo | None]]:
        """Each session, whether it has work in hand, and its summary unless that is unreadable."""
        with explained(self.path):
            rows = self.database.execute("SELECT id, live, info FROM sessions WHERE id != ''")
            for session, live, body in rows:
                try:
                    yield session, bool(live), _decode_info(body)
                except msgspec.DecodeError, TypeError:
                    yield session, True, None

    def rows(
        self,
        *,
        through: int,
        session: str | None = None,
        types: Sequence[str] = (),
        key: str | None = None,
        after: int = 0,
        limit: int = -1,
        newest_first: bool = False,
    ) -> Iterator[tuple[int, str, int, bytes]]:
        """The seq, type, previous seq and JSON of each event that matches."""
        where, values = ["seq > ?", "seq <= ?"], list[object]((after, through))
        if key is not None:
            where.append("key = ?")
            values.append(key)
        if session is not None:
            # The plus keeps SQLite on the narrower index.
            where.append("session = ?" if key is None else "+session = ?")
            values.append(session)
        if types:
            where.append(f"type IN ({','.join('?' * len(types))})")
            values += types
        query = (
            f"SELECT seq, type, previous, crc, body FROM events WHERE {' AND '.join(where)} "
            f"ORDER BY seq {'DESC' if newest_first else ''} LIMIT ?"
        )
        with explained(self.path):
            for seq, kind, previous, crc, body in self.database.execute(query, (*values, limit)):
                if type(body) is not bytes or zlib.crc32(body) != crc:
                    raise damaged(self.path, f"event {seq} fails its checksum")
                yield seq, kind, previous, body

    def chain(
        self, session: str, head: int, after: int = 0, limit: int = -1
    ) -> Iterator[tuple[int, str, bytes]]:
        """A session's events up to `head`, with proof that none is missing."""
        after, last, count = max(after, 0), None, 0
        for seq, kind, previous, body in self.rows(
            session=session, after=after, through=head, limit=limit
        ):
            if previous > after if last is None else previous != last:
                raise damaged(self.path, f"session {session} lacks event {previous}")
            last, count = seq, count + 1
            yield seq, kind, body
        if count != limit and head > after and last != head:
            raise damaged(self.path, f"session {session} lacks event {head}")

    def decode(self, body: bytes) -> Event:
        try:
            return decode_event(body)
        except msgspec.DecodeError as error:
            raise damaged(self.path, f"an event cannot be read: {error}") from error

    def close(self) -> None:
        self.database.close()
