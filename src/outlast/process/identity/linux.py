"""Process identity from /proc. Start times are clock ticks since boot."""

import functools
import os
import signal
import sys

assert sys.platform == "linux"

from outlast.process.identity.posix import Status, send_signal  # noqa: E402


@functools.cache
def boot() -> str:
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
        return file.read().strip()


def status(pid: int) -> Status | None:
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            line = os.read(descriptor, 2048)
        finally:
            os.close(descriptor)
    except FileNotFoundError, ProcessLookupError, PermissionError:
        return None
    # The name is in brackets, and may itself hold brackets and spaces.
    before, _, after = line.rpartition(b")")
    fields = after.split(None, 20)
    # A process whose main thread has exited shows as a zombie while its other threads run.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    name = os.fsdecode(before.partition(b"(")[2])
    return Status(pid, int(fields[1]), int(fields[3]), int(fields[4]), int(fields[19]), name)


def started(pid: int) -> int | None:
    found = status(pid)
    return None if found is None else found.started


def kill(pid: int, started_at: int, /) -> None:
    send_signal(pid, started_at, signal.SIGKILL, started)
