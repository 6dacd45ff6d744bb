# ruff: noqa: E402
"""A hidden console of its own, outside the parent's Job Object where that allows it."""

import msvcrt
import os
import sys
from ctypes import byref, sizeof

assert sys.platform == "win32"

from outlast.system.daemon.capsule import read_capsule as read_capsule
from outlast.system.daemon.capsule import start_with_capsule
from outlast.system.win32 import api
from outlast.system.win32.handles import open_file
from outlast.system.win32.structures import JOBOBJECT_EXTENDED_LIMIT_INFORMATION

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable, Mapping, Sequence

    from outlast.system.daemon.contract import Child

# FILE_GENERIC_WRITE without FILE_WRITE_DATA. O_APPEND is the C library's, and no child inherits it.
_APPEND_ONLY = 0x120114 | api.FILE_READ_ATTRIBUTES
# Not DETACHED_PROCESS: without any console, each console program that it ran would open a window.
_CREATE_NO_WINDOW = 0x08000000
_CREATE_BREAKAWAY_FROM_JOB = 0x01000000


def launch(
    module: str, args: Sequence[str], *, log_path: str, env: Mapping[str, str], capsule: bytes = b""
) -> Child:
    system_root = os.environ["SYSTEMROOT"]
    env = {name.upper(): value for name, value in env.items()} | {"SYSTEMROOT": system_root}
    # A virtual environment's python.exe only launches the interpreter. Do what it does.
    python = getattr(sys, "_base_executable", sys.executable)
    if python != sys.executable:
        env["__PYVENV_LAUNCHER__"] = sys.executable
    sharing = api.FILE_SHARE_READ | api.FILE_SHARE_WRITE | api.FILE_SHARE_DELETE
    log_handle = open_file(log_path, _APPEND_ONLY, sharing, api.OPEN_ALWAYS)
    log = msvcrt.open_osfhandle(log_handle.detach(), os.O_NOINHERIT)

    def start(flags: int) -> Child:
        return start_with_capsule(
            python, module, args, log, capsule, env=env, cwd=system_root, creationflags=flags
        )

    try:
        return start(_CREATE_NO_WINDOW | _CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:  # the parent's job forbids leaving it; `doctor` reports that
        return start(_CREATE_NO_WINDOW)
    finally:
        os.close(log)


def is_tied_to_parent() -> bool:
    limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION()
    try:
        api.QueryInformationJobObject(
            None, api.JOB_EXTENDED_LIMIT_INFORMATION, byref(limits), sizeof(limits), None
        )
    except OSError:  # it is in no job
        return False
    return bool(limits.LimitFlags & api.JOB_KILL_ON_CLOSE)


def on_stop_signal(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    import signal

    api.SetConsoleCtrlHandler(None, False)  # a parent may have passed on "ignore Ctrl-C"
    for number in (signal.SIGINT, signal.SIGBREAK, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
