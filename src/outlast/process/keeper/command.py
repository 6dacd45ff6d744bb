"""A command whose tree is not known to be empty, and those who wait on it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.process.identity import Identity
from outlast.process.peer import Peer
from outlast.process.wire import frame

if TYPE_CHECKING:
    from outlast.process.wire import Header

Answer = Callable[["Header"], object]


class Command:
    def __init__(self, command_id: str, owner: str | None) -> None:
        self.id = command_id
        # Unknown for an adopted command, until its wrapper has said.
        self.owner = owner
        self.wrapper: Identity | None = None
        self.peer: Peer | None = None
        self.exit: Header | None = None
        self.is_orphaned = False
        self.is_ending = False
        self.is_piped = False
        # Set when the host dropped it early: whether to keep its output.
        self.drop_keeping_output: bool | None = None
        self.on_data: Callable[[bytes], None] = lambda data: None
        self.on_known: list[Answer] = []
        self.on_started: list[Answer] = []
        self.on_growth: list[Answer] = []
        self.on_members: list[Answer] = []
        self.on_exit: list[Answer] = []
        self.on_done: list[Answer] = []
        self._outbox: list[bytes] = []

    @property
    def status(self) -> Header:
        return {"state": "running"} if self.exit is None else {"state": "exited", "exit": self.exit}

    def send(self, header: Header, body: bytes = b"") -> None:
        self.write(frame(header, body))

    def write(self, data: bytes) -> None:
        if self.peer is None:
            self._outbox.append(data)
        else:
            self.peer.write(data)

    def attach(self, peer: Peer, wrapper: Identity) -> None:
        self.peer, self.wrapper = peer, wrapper
        peer.write(b"".join(self._outbox))
        self._outbox.clear()

    def exited(self, fields: Header) -> None:
        self.exit = fields
        answer(self.status, self.on_exit, self.on_started, self.on_growth)

    def finished(self, status: Header) -> None:
        waiting = (self.on_known, self.on_started, self.on_growth, self.on_members, self.on_exit)
        answer(status, *waiting, self.on_done)


def answer(fields: Header, *groups: list[Answer]) -> None:
    for waiters in groups:
        while waiters:
            waiters.pop(0)(fields)
