"""The listening side of a Unix socket."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

from outlast.system import disk

assert sys.platform != "win32"

_BACKLOG = 1024


class _Listener(socket.socket):
    peer_user: Callable[[socket.socket], int]

    def accept(self) -> tuple[socket.socket, Any]:
        while True:  # until a connection of ours, or BlockingIOError
            connection, peer = super().accept()
            with contextlib.suppress(OSError):
                if self.peer_user(connection) == os.geteuid():
                    return connection, peer
            connection.close()


class SocketServer:
    def __init__(self, server: asyncio.Server, path: str) -> None:
        self._server = server
        self._path = path

    def close(self) -> None:
        if self._server.is_serving():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path)
        self._server.close()


async def listen(
    path: str,
    protocol_factory: Callable[[], asyncio.Protocol],
    peer_user: Callable[[socket.socket], int],
) -> SocketServer:
    disk.make_private_folder(os.path.dirname(path))
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    listener = _Listener(socket.AF_UNIX, socket.SOCK_STREAM)
    listener.peer_user = peer_user
    try:
        listener.bind(path)
        os.chmod(path, 0o600)
    except OSError:
        listener.close()
        raise
    loop = asyncio.get_running_loop()
    server = await loop.create_unix_server(protocol_factory, sock=listener, backlog=_BACKLOG)
    return SocketServer(server, path)
