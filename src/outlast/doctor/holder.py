"""Who holds a home's lock. This only explains: the lock alone decides whether a host may start."""

import contextlib
from typing import NamedTuple

import psutil

from outlast.home import Home
from outlast.system import disk, locks


class Holder(NamedTuple):
    pid: int
    paused: bool


def explain_lock(home: Home) -> str:
    """Who holds `host.lock` and the way on, or "" if it is free."""
    state = locks.probe(home.host_lock)
    if state == "free":
        return ""
    if state == "unknown":
        return f"{home.host_lock} cannot be examined. Check that it is a file that you can read."
    holder = find_holder(home)
    if holder is None:
        return (
            f"{home.host_lock} is held by a process that is no host of this user's, or that is in "
            "another container. End that process; do not delete the file."
        )
    if holder.paused:
        return (
            f"The host (pid {holder.pid}) is paused, by a signal or a debugger, and is never "
            f"replaced while it holds the lock. Resume it (`kill -CONT {holder.pid}`, or Resource "
            "Monitor on Windows) or kill it; its sessions carry on either way."
        )
    return f"The host (pid {holder.pid}) holds {home.host_lock}."


def find_holder(home: Home) -> Holder | None:
    hosts = [process for process in psutil.process_iter() if _serves(process, home)]
    candidates = []
    for process in hosts:
        with contextlib.suppress(psutil.Error):
            # A Windows virtual environment's python.exe is the parent of the real interpreter.
            if not any(_launched(process, other) for other in hosts):
                paused = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
                candidates.append((process.create_time(), Holder(process.pid, paused)))
    # Any younger ones have lost the election, and are leaving.
    return min(candidates)[1] if candidates else None


def _serves(process: psutil.Process, home: Home) -> bool:
    try:
        argv = process.cmdline()
    except psutil.Error, OSError:  # Windows has many errors for one that is starting or ending
        return False
    return argv[-3:-1] == ["-m", "outlast.host"] and disk.canonical(argv[-1]) == disk.canonical(
        home.path
    )


def _launched(launcher: psutil.Process, child: psutil.Process) -> bool:
    try:
        return child.ppid() == launcher.pid and child.exe() != launcher.exe()
    except psutil.Error:
        return False
