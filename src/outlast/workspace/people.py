"""What a workspace needs to know of the sessions that write to it."""

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from outlast.home import Home
from outlast.system import locks
from outlast.workspace.lease import overlap
from outlast.workspace.versions import Author

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.agent.sessions import Sessions
    from outlast.journal.store import Journal
    from outlast.journal.summary import SessionInfo

GUEST_TURN_S = 24 * 3600  # a guest that has been silent for a day is not looked for
_AT_WORK = ("working", "waiting", "parked")
SHORTEST_SECRET = 12  # shorter values turn up in ordinary files by chance


class People:
    """Methods marked as safe may be called from a workspace's thread."""

    def __init__(self, home: Home, journal: Journal, sessions: Sessions) -> None:
        self._home, self.journal, self.sessions = home, journal, sessions
        self._infos: dict[str, SessionInfo] = {}

    def refresh(self) -> None:
        self._infos = self.sessions.known()

    def name(self, session_id: str) -> str:
        """Safe."""
        info = self._infos.get(session_id)
        return info.name if info else session_id

    def describe(self, author: Author) -> str:
        """Safe."""
        name = self.name(author.session)
        if author.kind in ("user", "found"):
            return "the user"
        if author.kind in ("undo", "redo"):
            return f"the user's {author.kind} of {name}"
        if author.kind == "job":
            return f"the user, or {name}'s job `{author.label}`"
        return name if author.kind == "tool" else f"{name} (during `{author.label}`)"

    def works_in(self, session_id: str, root: str) -> bool:
        info = self._infos.get(session_id)
        return info is not None and info.workspace == root

    def others(self, session_id: str) -> Callable[[str], bool]:
        """Safe. A test for sessions that are in use, and neither this one nor its delegates."""
        head = self._head(session_id)

        def is_other(other: str) -> bool:
            info = self._infos.get(other)
            return info is not None and info.state != "archived" and self._head(other) != head

        return is_other

    def _head(self, session_id: str) -> str:
        while (info := self._infos.get(session_id)) and info.role == "delegate" and info.parent:
            session_id = info.parent
        return session_id

    def lenders(self, session: Session) -> frozenset[str]:
        found = []
        while session.state.created.role == "delegate" and session.state.created.parent:
            session = self.sessions.load(session.state.created.parent)
            found.append(session.id)
        return frozenset(found)

    def working_beside(self, session: Session) -> set[str]:
        """The other sessions that are mid-turn in this folder, with their delegates."""
        self.refresh()
        recently = time.time() - GUEST_TURN_S
        busy = [
            info.id
            for info in self._infos.values()
            if (info.updated > recently or info.state in _AT_WORK)
            and info.id != session.id
            and overlap(info.workspace, session.root)
            and self._is_mid_turn(info)
        ]
        if not busy:
            return set()
        return with_delegates(filter(self.others(session.id), busy), self._infos.values())

    def _is_mid_turn(self, info: SessionInfo) -> bool:
        if session := self.sessions.get(info.id):
            return session.mid_turn
        return self._is_connected_guest(info)

    def is_at_work(self, session_id: str) -> bool:
        """Safe."""
        info = self._infos[session_id]
        return info.state in _AT_WORK or self._is_connected_guest(info)

    def _is_connected_guest(self, info: SessionInfo) -> bool:
        if info.role != "guest" or info.state != "idle":
            return False
        return locks.probe(self._home.join("guests", f"{info.id}.lock")) != "free"

    def secrets(self) -> list[bytes]:
        values = {value for session in self.sessions.loaded() for value in session.redactions}
        return [value.encode() for value in values if len(value) >= SHORTEST_SECRET]

    def tell(self, session_id: str, text: str) -> None:
        if session_id in self._infos:
            self.sessions.load(session_id).notify(text, wake=False)


def with_delegates(session_ids: Iterable[str], everyone: Iterable[SessionInfo]) -> set[str]:
    found = set(session_ids)
    for info in sorted((i for i in everyone if i.role == "delegate"), key=lambda i: i.created):
        if info.parent in found:
            found.add(info.id)
    return found
