"""Process identity from libproc. Start times are microseconds, fixed when the process is made."""

import ctypes
import functools
import os
import signal
import struct
import sys

assert sys.platform == "darwin"

from outlast.process.identity.posix import Status, send_signal  # noqa: E402

_system = ctypes.CDLL(None, use_errno=True)
_PROC_PIDTBSDINFO = 3
_SZOMB = 5
_NODEV = 0xFFFFFFFF
# struct proc_bsdinfo in <sys/proc_info.h>: status, ppid, comm, e_tdev, start_tvsec, start_tvusec.
_BSD_INFO = struct.Struct("=4xI8xI28x16s44xI8xQQ")


@functools.cache
def boot() -> str:
    value = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(value))
    name = b"kern.bootsessionuuid"
    if _system.sysctlbyname(name, value, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError(ctypes.get_errno(), "cannot read kern.bootsessionuuid")
    return value.value.decode("ascii")


def status(pid: int) -> Status | None:
    info = ctypes.create_string_buffer(_BSD_INFO.size)
    filled = _system.proc_pidinfo(pid, _PROC_PIDTBSDINFO, ctypes.c_uint64(0), info, len(info))
    if filled != len(info):
        return None
    state, parent, name, terminal, seconds, microseconds = _BSD_INFO.unpack(info.raw)
    try:
        session = os.getsid(pid)
    except ProcessLookupError, PermissionError:
        return None
    if state == _SZOMB:
        return None
    return Status(
        pid,
        parent,
        session,
        0 if terminal == _NODEV else terminal,
        seconds * 1_000_000 + microseconds,
        os.fsdecode(name.partition(b"\0")[0]),
    )


def started(pid: int) -> int | None:
    found = status(pid)
    return None if found is None else found.started


def kill(pid: int, started_at: int, /) -> None:
    send_signal(pid, started_at, signal.SIGKILL, started)
