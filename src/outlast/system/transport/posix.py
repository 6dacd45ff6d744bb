"""Unix sockets. A client uses `_socket`, because importing `socket` takes 10 ms."""

import _socket
import _thread
import errno
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable

    from outlast.system.transport.contract import Server

assert sys.platform != "win32"

if sys.platform == "darwin":
    from outlast.system.transport.macos import peer_pid, peer_user
else:
    from outlast.system.transport.linux import peer_pid, peer_user

_PATH_LIMIT_BYTES = 103  # macOS's sun_path, less the terminator; Linux allows 107
_RECEIVE_BYTES = 65536
_CONNECT_TIMEOUT_S = 5.0


def runtime_folder() -> str:
    return f"/tmp/outlast-{os.geteuid()}"


def address(home_path: str, name: str) -> str:
    in_home = os.path.join(home_path, name + ".sock")
    if len(os.fsencode(in_home)) <= _PATH_LIMIT_BYTES:
        return in_home
    from outlast.system.transport.naming import digest

    return f"{runtime_folder()}/{digest(home_path)}-{name}.sock"


def connect(address: str) -> SocketStream:
    return SocketStream(_connect(address))


def _connect(address: str) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(_CONNECT_TIMEOUT_S)
        connection.connect(address)
        connection.settimeout(None)
        if peer_user(connection) != os.geteuid():
            raise PermissionError(errno.EACCES, "Another user is listening there", address)
    except OSError:
        connection.close()
        raise
    return connection


class SocketStream:
    def __init__(self, connection: _socket.socket) -> None:
        self._socket = connection
        # Held while the descriptor is in use, so that its number is not recycled under a caller.
        self._sending = _thread.RLock()
        self._receiving = _thread.RLock()

    def send(self, data: bytes) -> None:
        with self._sending:
            self._socket.sendall(data)

    def receive(self, timeout_s: float | None = None) -> bytes:
        with self._receiving:
            if self._socket.fileno() < 0:
                return b""
            if timeout_s is not None:
                readable = select.poll()
                readable.register(self._socket, select.POLLIN)
                if not readable.poll(max(timeout_s, 0) * 1000):
                    raise TimeoutError("nothing arrived in time")
            try:
                return self._socket.recv(_RECEIVE_BYTES)
            except ConnectionResetError:
                return b""

    def fileno(self) -> int:
        return self._socket.fileno()

    def peer_pid(self) -> int:
        return peer_pid(self._socket)

    def close(self) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self._socket.shutdown(_socket.SHUT_RDWR)
        except OSError:
            pass
        with self._receiving, self._sending:
            self._socket.close()


async def serve(address: str, protocol_factory: Callable[[], asyncio.Protocol]) -> Server:
    from outlast.system.transport.posix_server import listen

    return await listen(address, protocol_factory, peer_user)


async def open[AnyProtocol: asyncio.Protocol](
    address: str, protocol_factory: Callable[[], AnyProtocol]
) -> tuple[asyncio.Transport, AnyProtocol]:
    import asyncio
    import socket

    connection = socket.socket(fileno=_connect(address).detach())
    loop = asyncio.get_running_loop()
    return await loop.create_unix_connection(protocol_factory, sock=connection)
