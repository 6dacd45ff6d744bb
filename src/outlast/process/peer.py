"""One end of a connection that speaks the keeper's protocol, on an asyncio loop."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from outlast.process.wire import FrameReader, frame

if TYPE_CHECKING:
    from outlast.process.wire import Header


class Peer(asyncio.Protocol):
    """`on_frame` and `on_close` are replaced as the connection takes on a role."""

    transport: asyncio.Transport

    def __init__(self, on_frame: Callable[[Peer, Header, bytes], None], serial: int = 0) -> None:
        self.on_frame = on_frame
        self.on_close: Callable[[], object] = lambda: None
        self.serial = serial
        self._reader = FrameReader()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # asyncio's 256 KB buffer is mapped and unmapped for every read; this much is only reused.
        transport.max_size = 64 * 1024  # type: ignore[attr-defined]

    def data_received(self, data: bytes) -> None:
        try:
            frames = self._reader.feed(data)
        except ValueError, RecursionError:
            self.transport.abort()
            return
        for header, body in frames:
            self.on_frame(self, header, body)

    def connection_lost(self, error: Exception | None) -> None:
        self.on_close()

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def send(self, header: Header, body: bytes = b"") -> None:
        self.write(frame(header, body))
