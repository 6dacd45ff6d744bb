# ruff: noqa: E402
"""Named pipes on an event loop.

asyncio's own pipe server takes no security descriptor and admits remote clients, so this makes
the pipes and hands them to the two private methods of the proactor loop that that server uses.
"""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

assert sys.platform == "win32"

from asyncio import windows_utils

from outlast.system.win32 import pipes

# A pipe has no backlog: this many clients can connect while the loop is busy, and others wait.
_LISTENING_INSTANCES = 16


class PipeHandle(windows_utils.PipeHandle):
    def fileno(self) -> int:
        """Like a socket's. Raising would put a traceback in the log for each one open at exit."""
        return self.handle or -1


class PipeServer:
    def __init__(self, address: str, protocol_factory: Callable[[], asyncio.Protocol]) -> None:
        self._address = address
        self._protocol_factory = protocol_factory
        self._loop: Any = asyncio.get_running_loop()
        self._listening: dict[asyncio.Future[object], PipeHandle] = {}
        for _ in range(_LISTENING_INSTANCES):
            self._listen()

    def _listen(self) -> None:
        while True:
            pipe = PipeHandle(pipes.create_instance(self._address).detach())
            try:
                connected = self._loop._proactor.accept_pipe(pipe)
            except BrokenPipeError:  # a client came and went already
                pipe.close()
                continue
            self._listening[connected] = pipe
            connected.add_done_callback(self._accept)
            return

    def _accept(self, connected: asyncio.Future[object]) -> None:
        pipe = self._listening.pop(connected, None)
        if pipe is None:
            return
        if connected.cancelled():  # the loop is closing
            pipe.close()
            return
        self._listen()
        if connected.exception():
            pipe.close()
        else:
            self._loop._make_duplex_pipe_transport(pipe, self._protocol_factory())

    def close(self) -> None:
        while self._listening:
            connected, pipe = self._listening.popitem()
            connected.cancel()
            pipe.close()


async def open_connection[AnyProtocol: asyncio.Protocol](
    address: str, protocol_factory: Callable[[], AnyProtocol]
) -> tuple[asyncio.Transport, AnyProtocol]:
    loop: Any = asyncio.get_running_loop()
    # On a thread, because opening waits while every instance is busy.
    pipe = await asyncio.to_thread(lambda: PipeHandle(pipes.open_client(address).detach()))
    protocol, connected = protocol_factory(), loop.create_future()
    transport = loop._make_duplex_pipe_transport(pipe, protocol, connected)
    await connected
    return transport, protocol
