# ruff: noqa: E402
"""A process's creation time, read through a handle, which also keeps its pid from being reused."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

assert sys.platform == "win32"

from outlast.system.win32 import api
from outlast.system.win32.handles import Handle, is_signalled

KILLED_EXIT_CODE = 1

_PROCESS_TERMINATE = 0x1
_QUERY_AND_WAIT = 0x101000  # PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE


def boot() -> str:
    return "windows"  # creation times count from 1601, not from the boot


def started(pid: int) -> int | None:
    with _live_process(pid) as process:
        return creation_time(process) if process else None


def kill(pid: int, started: int) -> None:
    with _live_process(pid, _PROCESS_TERMINATE) as process:
        if process and creation_time(process) == started:
            with contextlib.suppress(PermissionError):  # it is already exiting
                api.TerminateProcess(process, KILLED_EXIT_CODE)


def open_process(pid: int, access: int = 0) -> Handle | None:
    """None if there is no such process, or it is not this user's to open."""
    try:
        return Handle(api.OpenProcess(_QUERY_AND_WAIT | access, False, pid))
    except OSError as error:
        if error.winerror in (api.ERROR_INVALID_PARAMETER, api.ERROR_ACCESS_DENIED):
            return None
        raise


def creation_time(process: int) -> int:
    created, *others = (ctypes.c_uint64() for _ in range(4))
    api.GetProcessTimes(process, *map(ctypes.byref, (created, *others)))
    return created.value


@contextlib.contextmanager
def _live_process(pid: int, access: int = 0) -> Iterator[int | None]:
    with open_process(pid, access) or Handle(0) as process:
        # Not its exit code: 259, "still running", is also a code that a program can exit with.
        yield process if process and not is_signalled(process) else None
