"""Trees on Linux. The wrapper is a subreaper, so every descendant stays its descendant."""

import ctypes
import os
import sys
from collections.abc import Callable

assert sys.platform == "linux"

from outlast.process.identity import Identity, linux  # noqa: E402
from outlast.process.identity.posix import Status  # noqa: E402
from outlast.process.trees.posix import MARK, PosixTree, mark_of, with_descendants  # noqa: E402
from outlast.process.trees.posix_nursery import PosixNursery  # noqa: E402

_PR_SET_CHILD_SUBREAPER = 36


class LinuxTree(PosixTree):
    def __init__(self) -> None:
        super().__init__()
        _become_subreaper()

    def _processes(self) -> list[Status]:
        return with_descendants(_table(), lambda process: process.parent == self._wrapper.pid)

    def _command_line(self, process: Status) -> str:
        line = _read(process.pid, "cmdline").replace(b"\0", b" ").strip()
        return line.decode("utf-8", "replace") or process.name

    def _is_empty(self, has_children: bool) -> bool:
        return not has_children


class LinuxNursery(PosixNursery):
    """The keeper is a subreaper too: a killed wrapper's tree falls to it."""

    def __init__(self, before_reaping: Callable[[], object]) -> None:
        super().__init__(before_reaping)
        _become_subreaper()

    def _orphans(self, wrapper: Identity, witnessed: bool) -> list[Status]:
        mark = f"{MARK}={mark_of(wrapper)}".encode("ascii")
        keeper_pid = os.getpid()
        table = [p for p in _table() if p.started >= wrapper.started and p.pid != keeper_pid]
        marked = [p for p in table if mark in _read(p.pid, "environ").split(b"\0")]
        # A pid is not reused while it names a session, but that session may have ended unseen.
        has_session = witnessed or any(process.session == wrapper.pid for process in marked)

        def is_orphan(process: Status) -> bool:
            if process in marked or (has_session and process.session == wrapper.pid):
                return True
            if not witnessed or process.parent != keeper_pid or process.pid in self._wrapper_pids:
                return False
            # A host that the keeper restarted, and that host's helpers, are its children too.
            command_line = _read(process.pid, "cmdline")  # empty for a moment, during exec
            return bool(command_line) and b"\0-m\0outlast." not in command_line

        return with_descendants(table, is_orphan)


def _become_subreaper() -> None:
    on, unused = ctypes.c_ulong(1), ctypes.c_ulong(0)
    if _libc.prctl(_PR_SET_CHILD_SUBREAPER, on, unused, unused, unused):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def _table() -> list[Status]:
    found = (linux.status(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process is not None]


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:  # gone, or another user's
        return b""


_libc = ctypes.CDLL(None, use_errno=True)
