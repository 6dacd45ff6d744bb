"""When to restart a process that keeps dying. Host and keeper treat each other alike."""

import time

_FREE_STRIKES = 3
_LAST_STRIKE = 8
_LONGEST_DELAY_S = 8.0
# A process that lived this long was not in a crash loop, even if it had nothing to do.
_HEALTHY_AFTER_S = 30.0
_KILLED = -9


class CrashLoop:
    def __init__(self) -> None:
        self._strikes = 0.0
        self._born_at = time.monotonic()

    def born(self) -> None:
        self._born_at = time.monotonic()

    def progressed(self) -> None:
        self._strikes = 0

    def died(self, code: int | None) -> None:
        """A kill counts for little, but counts: it may be the kernel's, for lack of memory."""
        if time.monotonic() - self._born_at > _HEALTHY_AFTER_S:
            self._strikes = 0
        self._strikes += 0.05 if code == _KILLED else 1

    @property
    def delay_s(self) -> float:
        beyond = self._strikes - _FREE_STRIKES
        return 0.0 if beyond <= 0 else min(0.125 * 2.0**beyond, _LONGEST_DELAY_S)

    @property
    def is_hopeless(self) -> bool:
        return self._strikes >= _LAST_STRIKE
