"""What Linux and macOS both say about a process."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

assert sys.platform != "win32"


class Status(NamedTuple):
    pid: int
    parent: int
    session: int
    terminal: int
    started: int
    name: str


def send_signal(pid: int, started: int, number: int, read: Callable[[int], int | None]) -> None:
    # A process that has changed its user (sudo) refuses the signal. It stays listed.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if read(pid) == started:
            os.kill(pid, number)
