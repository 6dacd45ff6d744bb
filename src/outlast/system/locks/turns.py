"""The locking rules, over any system call that locks without waiting.

A holder locks exclusively and a probe shares, which is how a contender tells them apart.
"""

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outlast.system.locks.contract import State

_PROBE_PATIENCE_S = 5.0


class FileLocks:
    def __init__(
        self, try_lock: Callable[[int, bool], bool], unlock_and_close: Callable[[int], None]
    ) -> None:
        """`try_lock(descriptor, exclusive)` answers whether it got the lock."""
        self._try_lock = try_lock
        self._unlock_and_close = unlock_and_close

    def acquire(self, path: str) -> HeldLock | None:
        deadline = time.monotonic() + _PROBE_PATIENCE_S
        while True:
            if lock := self._take(path, os.O_RDWR | os.O_CREAT, exclusive=True):
                return lock
            if self.probe(path) == "held" or time.monotonic() > deadline:
                return None
            time.sleep(0.001)

    def probe(self, path: str) -> State:
        try:
            lock = self._take(path, os.O_RDONLY, exclusive=False)
        except FileNotFoundError:
            return "free"
        except OSError:
            return "unknown"
        if lock is None:
            return "held"
        lock.release()
        return "free"

    def _take(self, path: str, flags: int, *, exclusive: bool) -> HeldLock | None:
        if os.path.isdir(path):
            raise IsADirectoryError(f"{path} is a folder, not a lock file")
        descriptor = os.open(path, flags, 0o600)
        taken = False
        try:
            taken = self._try_lock(descriptor, exclusive)
        finally:
            if not taken:
                os.close(descriptor)
        return HeldLock(descriptor, self._unlock_and_close) if taken else None


class HeldLock:
    def __init__(self, descriptor: int, unlock_and_close: Callable[[int], None]) -> None:
        self._descriptor = descriptor
        self._unlock_and_close = unlock_and_close

    def fileno(self) -> int:
        return self._descriptor

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            self._unlock_and_close(descriptor)
