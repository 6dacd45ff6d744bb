# ruff: noqa: E402
"""Named pipes, overlapped so that one thread can send while another waits to receive."""

import _thread
import _winapi
import errno
import os
import sys
from ctypes import byref
from ctypes.wintypes import DWORD

assert sys.platform == "win32"

from outlast.system.transport.naming import digest
from outlast.system.win32 import api, pipes, security
from outlast.system.win32.handles import Handle, PipeReader, create_event, wait_for_any

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable

    from outlast.system.transport.contract import Server


def runtime_folder() -> str:
    return os.path.join(security.profile_folder(), "AppData", "Local", "outlast")


def address(home_path: str, name: str) -> str:
    return f"{pipes.PREFIX}{digest(os.path.normcase(home_path))}-{name}"


def connect(address: str) -> PipeStream:
    return PipeStream(pipes.open_client(address))


class PipeStream:
    def __init__(self, pipe: Handle) -> None:
        self._pipe = pipe
        self._reader = PipeReader(pipe)
        self._closed = create_event(stays_set=True)
        # Held while the handles are in use, so that their values are not recycled under a caller.
        self._sending = _thread.RLock()
        self._receiving = _thread.RLock()
        self._closing = _thread.RLock()

    def send(self, data: bytes) -> None:
        with self._sending:
            if not self._pipe.value:
                raise BrokenPipeError(errno.EPIPE, "The connection is closed")
            writing = _winapi.WriteFile(self._pipe.value, data, overlapped=True)[0]
            try:
                wait_for_any([writing.event, self._closed.value], None)
            finally:
                writing.cancel()
                sent_bytes = writing.GetOverlappedResult(True)[0]
            if sent_bytes < len(data):
                raise BrokenPipeError(errno.EPIPE, "The connection was closed")

    def receive(self, timeout_s: float | None = None) -> bytes:
        with self._receiving:
            while arrived := self._reader.begin():
                ready = wait_for_any([arrived, self._closed.value], timeout_s)
                if ready is None:
                    raise TimeoutError("nothing arrived in time")
                if ready != arrived:
                    break
                if data := self._reader.finish():
                    return data
            return b""

    def fileno(self) -> int:
        return self._pipe.value

    def peer_pid(self) -> int:
        pid = DWORD()
        api.GetNamedPipeServerProcessId(self._pipe.value, byref(pid))
        return pid.value

    def close(self) -> None:
        with self._closing:
            if not self._closed.value:
                return
            api.SetEvent(self._closed.value)
            with self._receiving, self._sending:
                self._reader.close()
                self._closed.close()

    def __del__(self) -> None:
        self.close()


async def serve(address: str, protocol_factory: Callable[[], asyncio.Protocol]) -> Server:
    from outlast.system.transport.windows_server import PipeServer

    return PipeServer(address, protocol_factory)


async def open[AnyProtocol: asyncio.Protocol](
    address: str, protocol_factory: Callable[[], AnyProtocol]
) -> tuple[asyncio.Transport, AnyProtocol]:
    from outlast.system.transport.windows_server import open_connection

    return await open_connection(address, protocol_factory)
