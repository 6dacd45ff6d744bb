"""Who is at the other end of a Unix socket. The numbers are from sys/un.h and sys/ucred.h."""

import _socket

_SOL_LOCAL = 0
_LOCAL_PEERCRED = 1
_LOCAL_PEERPID = 2
_XUCRED_BYTES = 76  # version, uid, then the groups


def peer_pid(connection: _socket.socket) -> int:
    return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)


def peer_user(connection: _socket.socket) -> int:
    credentials = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES)
    return memoryview(credentials).cast("I")[1]
