"""Somebody attached to a terminal.

Bytes pass through the viewer's connection. A viewer that is itself on a terminal device may lend
it instead, and a key then reaches the program and comes back without waking the viewer at all.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.process.peer import Peer
from outlast.process.trees.contract import Port
from outlast.process.wire import data_frame

if TYPE_CHECKING:
    from outlast.process.wire import Header

BACKLOG_BYTES = 1024 * 1024


class Viewer:
    def __init__(self, peer: Peer, rejoin: Callable[[], object]) -> None:
        self.port: Port | None = None
        self._peer = peer
        self.rejoin = rejoin

    @property
    def is_gone(self) -> bool:
        return self._peer.transport.is_closing()

    def show(self, data: bytes) -> bool:
        """False if it has fallen too far behind. It must be shown nothing until it rejoins."""
        if self.port is None:
            self._peer.write(data_frame(data))
            if self._peer.transport.get_write_buffer_size() <= BACKLOG_BYTES:
                return True
            self._peer.send({"op": "dropped"})  # it answers when it has read this far
            return False
        self.port.write(data)
        if self.port.pending_bytes <= BACKLOG_BYTES:
            return True
        self.port.discard_pending()
        self._when_drained(self.rejoin)
        return False

    def see_off(self, last_words: Header) -> None:
        """They follow whatever it has yet to be shown."""

        def finish() -> None:
            self.release()
            self._peer.send(last_words)
            self._peer.transport.close()

        self._when_drained(finish)

    def release(self) -> None:
        if self.port is not None:
            self.port.close()

    def _when_drained(self, action: Callable[[], object]) -> None:
        port = self.port
        if port is None or not port.pending_bytes:
            action()
            return

        def once() -> None:
            port.on_drained = lambda: None
            action()

        port.on_drained = once
