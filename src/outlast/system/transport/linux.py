"""Who is at the other end of a Unix socket, from `struct ucred`: pid, uid, gid."""

import _socket
import sys

assert sys.platform == "linux"


def _credentials(connection: _socket.socket) -> memoryview:
    return memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")


def peer_pid(connection: _socket.socket) -> int:
    return _credentials(connection)[0]


def peer_user(connection: _socket.socket) -> int:
    return _credentials(connection)[1]
