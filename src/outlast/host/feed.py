"""Tells subscribers what happens: numbered events, sessions' states, and live text.

Events are read back from the journal by each subscriber's own cursor, so only committed ones are
sent and a slow reader holds none in memory. Live text is buffered, up to a limit.
"""

import asyncio
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from outlast.errors import StorageError
from outlast.journal.events import Answered, EnvironmentSet, type_name

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.agent.sessions import Sessions
    from outlast.host.server import Peer
    from outlast.journal.store import Journal

PRIVATE = (type_name(Answered), type_name(EnvironmentSet))
PAGE_EVENTS = 500
PAGE_BYTES = 2 * 1024 * 1024
LIMIT_LIVE_CHARS = 2 * 1024 * 1024
# Sending is put off until the step that caused it is on its way, and batched when steps are quick.
FIRST_DELAY_S = 0.001
BATCH_S = 0.025

_encode = msgspec.json.Encoder().encode


def page(journal: Journal, session: str | None, after: int) -> tuple[list[tuple[int, bytes]], int]:
    """Some committed events that clients may see, and the cursor after them."""
    head = journal.durable_seq if session is None else journal.durable_heads.get(session, 0)
    rows: Iterator[tuple[int, str, bytes]]
    if session is None:
        every = journal.reader.rows(after=after, through=head, limit=PAGE_EVENTS)
        rows = ((seq, kind, body) for seq, kind, _, body in every)
    else:
        rows = journal.reader.chain(session, head, after, PAGE_EVENTS)
    found, size = [], 0
    for after, kind, body in rows:
        if kind not in PRIVATE:
            found.append((after, body))
            if (size := size + len(body)) > PAGE_BYTES:
                break
    return found, after


def _frame(method: bytes, params: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","method":"%b","params":%b}\n' % (method, params)


class Subscription:
    def __init__(self, feed: Feed, peer: Peer, session: str | None, after: int | None) -> None:
        self.feed, self.peer, self.session = feed, peer, session
        self.cursor = after  # None: states only
        self.live: list[tuple[int, bytes]] = []  # each with the event that it follows
        self.live_chars = 0
        self.changed: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._sent_at = 0.0

    def poke(self) -> None:
        if self._timer is None:
            loop = asyncio.get_running_loop()
            when = max(loop.time() + FIRST_DELAY_S, self._sent_at + BATCH_S)
            self._timer = loop.call_at(when, self._flush)

    def hurry(self) -> None:
        self.cancel()
        self._timer = asyncio.get_running_loop().call_later(0, self._flush)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _flush(self) -> None:
        self._timer = None
        if self.peer.paused:
            return
        journal, frames = self.feed.journal, list[tuple[int, int, bytes]]()
        if self.cursor is not None:
            try:
                events, self.cursor = page(journal, self.session, self.cursor)
            except StorageError as error:
                self.peer.fail(None, error)
                self.peer.close()
                return
            frames = [(seq, 0, _frame(b"event", body)) for seq, body in events]
            head = (
                journal.durable_heads.get(self.session, 0) if self.session else journal.durable_seq
            )
            if self.cursor < head:
                self.peer.write(b"".join(frame for *_, frame in frames))
                self.poke()
                return
        self._sent_at = asyncio.get_running_loop().time()
        frames += [(seq, 1, frame) for seq, frame in self.live]
        frames.sort(key=lambda entry: entry[:2])
        self.live, self.live_chars = [], 0
        self.peer.write(b"".join([*(frame for *_, frame in frames), *self._states()]))

    def _states(self) -> Iterator[bytes]:
        journal = self.feed.journal
        for session_id in list(self.changed):
            info = self.feed.sessions.info(session_id)
            if info.seq <= journal.durable_seq or journal.trouble:  # else: after the commit
                self.changed.remove(session_id)
                yield _frame(b"status", _encode(info))


class Feed:
    def __init__(self, journal: Journal, sessions: Sessions) -> None:
        self.journal, self.sessions = journal, sessions
        self._by_peer: dict[Peer, Subscription] = {}
        self._by_session: dict[str | None, set[Subscription]] = {None: set()}

    def subscribe(self, peer: Peer, session: str | None, after: int | None) -> None:
        self.forget(peer)
        self._by_peer[peer] = subscription = Subscription(self, peer, session, after)
        self._by_session.setdefault(session, set()).add(subscription)
        if session is not None:
            subscription.changed.add(session)  # its state also marks the end of the catching up
            if loaded := self.sessions.get(session):
                if loaded.draft:
                    _add_live(subscription, loaded, "text", "".join(loaded.draft), None)
                for call in loaded.calls.values():
                    if call.shown:
                        _add_live(subscription, loaded, "output", call.shown, call.id)
        subscription.poke()

    def forget(self, peer: Peer) -> None:
        if subscription := self._by_peer.pop(peer, None):
            subscription.cancel()
            watchers = self._by_session[subscription.session]
            watchers.remove(subscription)
            if not watchers and subscription.session is not None:
                del self._by_session[subscription.session]

    def resume(self, peer: Peer) -> None:
        if subscription := self._by_peer.get(peer):
            subscription.poke()

    def is_watched(self, session_id: str) -> bool:
        return session_id in self._by_session

    def committed(self, session_ids: Iterable[str]) -> None:
        for subscription in self._by_session[None]:
            subscription.poke()
        for session_id in session_ids:
            for subscription in self._by_session.get(session_id, ()):
                session = self.sessions.get(session_id)
                if session and session.state.next_step():
                    subscription.poke()
                else:  # nothing more is coming to batch this with
                    subscription.hurry()

    def status_changed(self, session_id: str) -> None:
        for name in (None, session_id):
            for subscription in self._by_session.get(name, ()):
                subscription.changed.add(session_id)
                subscription.poke()

    def show(self, session: Session, kind: str, text: str, call: str | None) -> None:
        for subscription in self._by_session.get(session.id, ()):
            _add_live(subscription, session, kind, text, call)


def _add_live(
    subscription: Subscription, session: Session, kind: str, text: str, call: str | None
) -> None:
    subscription.live_chars += len(text) + 100
    if subscription.live_chars > LIMIT_LIVE_CHARS:
        subscription.peer.drop()  # it can reconnect, and catch up by number
        return
    params = _encode({"session": session.id, "kind": kind, "text": text, "call": call})
    subscription.live.append((session.state.seq, _frame(b"live", params)))
    subscription.poke()
