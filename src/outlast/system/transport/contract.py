import asyncio
from collections.abc import Callable
from typing import Protocol


class Stream(Protocol):
    """A blocking connection. One thread may send while another receives."""

    def send(self, data: bytes) -> None:
        """Send all of it, or raise OSError."""

    def receive(self, timeout_s: float | None = None) -> bytes:
        """Some bytes, or b"" once either side has closed or died. Raises TimeoutError, losing
        nothing. Ctrl-C interrupts it."""

    def fileno(self) -> int:
        """The platform's own descriptor or handle, for its adapters."""

    def peer_pid(self) -> int:
        """The listening process, even if it is paused."""

    def close(self) -> None:
        """Safe twice and from any thread; wakes a receiver."""


class Server(Protocol):
    def close(self) -> None:
        """Stop accepting. Connections already made stay open."""


class Transport(Protocol):
    """Ordered byte streams between processes of one user on one machine.

    Both ends refuse another user, because keys travel this way.
    """

    def runtime_folder(self) -> str:
        """A place that all of this user's homes agree on, whatever their environments say. It may
        not exist yet: call `disk.make_private_folder` before using it."""

    def address(self, home_path: str, name: str) -> str:
        """The same for every process of this user, however long the path. Creates nothing."""

    def connect(self, address: str) -> Stream:
        """Raises OSError if nobody listens."""

    async def serve(self, address: str, protocol_factory: Callable[[], asyncio.Protocol]) -> Server:
        """Listen, replacing what a dead server left. The caller holds the address's lock."""

    async def open[AnyProtocol: asyncio.Protocol](
        self, address: str, protocol_factory: Callable[[], AnyProtocol]
    ) -> tuple[asyncio.Transport, AnyProtocol]:
        """`connect` for a program that runs an event loop."""
