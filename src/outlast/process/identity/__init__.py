"""Telling a process from a later one with the same pid."""

import os
import sys
from typing import NamedTuple, Protocol


class Identities(Protocol):
    """The operating system's facts about which process is which.

    `boot` is the same in every process until the machine restarts, and differs afterwards. It may
    be constant where start times already differ between boots.

    `started` is the start time of the live process with that pid, in any unit. Every process gets
    the same answer, whatever happens to the clock. It is None for a process that is gone, or that
    has exited and not been collected.

    `kill` ends that one process by force if it still has that start time, and otherwise does
    nothing. It does not wait.
    """

    def boot(self) -> str: ...
    def started(self, pid: int, /) -> int | None: ...
    def kill(self, pid: int, started: int, /) -> None: ...


if sys.platform == "linux":
    from outlast.process.identity import linux as _adapter
elif sys.platform == "darwin":
    from outlast.process.identity import macos as _adapter
elif sys.platform == "win32":
    from outlast.process.identity import windows as _adapter
else:
    raise ImportError(f"Outlast cannot identify processes on {sys.platform}")

identities: Identities = _adapter


class Identity(NamedTuple):
    pid: int
    started: int
    boot: str

    def is_alive(self) -> bool:
        return self.boot == identities.boot() and identities.started(self.pid) == self.started

    def kill(self) -> None:
        if self.boot == identities.boot():
            identities.kill(self.pid, self.started)


def own_identity() -> Identity:
    started = identities.started(os.getpid())
    assert started is not None
    return Identity(os.getpid(), started, identities.boot())
