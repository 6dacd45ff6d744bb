"""Marks the stretches of a session's work that may be cut short."""

import asyncio
from types import TracebackType


class Interruption(Exception):
    """The turn was interrupted, or the session held, inside an interruptible stretch."""


class Stretch:
    def __init__(self, open_stretches: "set[Stretch]", *, on_hold: bool, already: bool) -> None:
        self.on_hold = on_hold
        self._open = open_stretches
        self._already = already
        self._cut = False

    def __enter__(self) -> None:
        if self._already:
            raise Interruption
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._open.add(self)

    def cut(self) -> None:
        # Deferred, so that the cancellation finds the task suspended inside the stretch.
        self._task.get_loop().call_soon(self._cancel)

    def _cancel(self) -> None:
        if self in self._open and not self._cut:
            self._cut = True
            self._task.cancel()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._open.discard(self)
        if self._cut and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise Interruption from None
