"""Marks the stretches of a session's work that may be cut short."""

import asyncio
from types import TracebackType
from typing import Any


class Interruption(Exception):
    """The turn was interrupted, or the session held, inside an interruptible stretch."""


class Stretch:
    def __init__(
        self,
        open_stretches: set[Stretch],
        task: asyncio.Task[Any],
        *,
        on_hold: bool,
        already: bool,
    ) -> None:
        self.task = task
        self.on_hold = on_hold
        self._open = open_stretches
        self._already = already
        self._cut = False

    def __enter__(self) -> None:
        if self._already:
            raise Interruption
        self._open.add(self)

    def cut(self) -> None:
        # Deferred, so that the cancellation finds the task suspended inside the stretch.
        self.task.get_loop().call_soon(self._cancel)

    def _cancel(self) -> None:
        if self in self._open and not self._cut:
            self._cut = True
            self.task.cancel()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._open.discard(self)
        if self._cut and self.task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise Interruption from None
