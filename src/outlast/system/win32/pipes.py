# ruff: noqa: E402
"""Named pipes that only this user, on this machine, can open."""

import errno
import sys
import time
from ctypes import byref

assert sys.platform == "win32"

from outlast.system.win32 import api, security
from outlast.system.win32.handles import Handle, open_file

PREFIX = "\\\\.\\pipe\\outlast-"

_PIPE_ACCESS_DUPLEX = 3
_PIPE_REJECT_REMOTE_CLIENTS = 8
_PIPE_UNLIMITED_INSTANCES = 255
_SECURITY_ANONYMOUS = 0x00100000  # with SECURITY_SQOS_PRESENT: the server cannot act as us
_BUFFER_BYTES = 65536
_BUSY_PATIENCE_S = 2.0


def create_instance(name: str) -> Handle:
    """An overlapped server end, for one client."""
    user = security.user()
    with security.Descriptor(f"O:{user}D:P(A;;GA;;;{user})") as attributes:
        pipe = api.CreateNamedPipeW(
            name,
            _PIPE_ACCESS_DUPLEX | api.FILE_FLAG_OVERLAPPED,
            _PIPE_REJECT_REMOTE_CLIENTS,
            _PIPE_UNLIMITED_INSTANCES,
            _BUFFER_BYTES,
            _BUFFER_BYTES,
            0,
            byref(attributes),
        )
    # Not FILE_FLAG_FIRST_PIPE_INSTANCE: a dead server's name lasts while a client holds it open.
    return _if_ours(Handle(pipe), name)


def open_client(name: str, *, overlapped: bool = True) -> Handle:
    access = api.GENERIC_READ | api.GENERIC_WRITE
    flags = _SECURITY_ANONYMOUS | (api.FILE_FLAG_OVERLAPPED if overlapped else 0)
    deadline = time.monotonic() + _BUSY_PATIENCE_S
    while True:
        try:
            return _if_ours(open_file(name, access, 0, api.OPEN_EXISTING, flags), name)
        except OSError as error:
            left_s = deadline - time.monotonic()
            if error.winerror != api.ERROR_PIPE_BUSY or left_s <= 0:
                raise
        api.WaitNamedPipeW(name, int(left_s * 1000) + 1)


def _if_ours(pipe: Handle, name: str) -> Handle:
    """Anybody may create a name first, but cannot make this user its owner."""
    try:
        if security.owner_of(pipe.value) != security.user():
            raise PermissionError(errno.EACCES, "Another user is listening there", name)
    except OSError:
        pipe.close()
        raise
    return pipe
