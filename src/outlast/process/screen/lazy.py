"""A screen that keeps output as bytes, in bounded memory, until it is looked at."""

import asyncio
import time
from typing import TYPE_CHECKING

from outlast.process.screen import backlog

if TYPE_CHECKING:
    from outlast.process.screen.emulator import Emulator

SCROLLBACK_LINES = 500

_SHORTEN_EVERY_BYTES = 256 * 1024
_MOST_BYTES = 1024 * 1024
# One slice takes a few milliseconds, which is how long it holds up everything else in the keeper.
_SLICE_BYTES = 4096
_HEAD_BYTES, _TAIL_BYTES = 64 * 1024, 256 * 1024
_BACKGROUND_PAUSE_S = 0.04
_CATCH_UP_S = 1.0


class LazyScreen:
    def __init__(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self._emulator: Emulator | None = None
        self._unseen = bytearray()
        self._is_only_text = True
        self._shorten_at = _SHORTEN_EVERY_BYTES
        self._background: asyncio.TimerHandle | None = None

    @property
    def is_full_screen(self) -> bool:
        was = self._emulator is not None and self._emulator.is_full_screen
        return backlog.ends_on_full_screen(bytes(self._unseen), was)

    def feed(self, data: bytes, is_only_text: bool) -> None:
        self._is_only_text &= is_only_text
        self._unseen += data
        if len(self._unseen) > self._shorten_at:
            self.shorten()
            if len(self._unseen) > _SHORTEN_EVERY_BYTES and self._background is None:
                self._work_off()
            elif not self._is_only_text:
                self._take_in_modes()

    def resize(self, columns: int, rows: int) -> None:
        if self._emulator is not None or self._unseen:
            self.now().resize(columns, rows)
        self.columns, self.rows = columns, rows

    def shorten(self) -> None:
        shorten = backlog.shorten_text if self._is_only_text else backlog.shorten
        data = shorten(bytes(self._unseen), 2 * self.rows + SCROLLBACK_LINES, self._has_region)
        if len(data) > _MOST_BYTES:
            data = backlog.abridge(data, _HEAD_BYTES, _TAIL_BYTES)
        self._unseen = bytearray(data)
        # What would not shorten is not searched again and again.
        is_stubborn = len(data) > _SHORTEN_EVERY_BYTES
        self._shorten_at = _MOST_BYTES * 3 // 2 if is_stubborn else len(data) + _SHORTEN_EVERY_BYTES

    def replay(self) -> bytes:
        """A repaint that leaves the backlog to the viewer's terminal, which is far quicker."""
        self.shorten()
        unseen = bytes(self._unseen)
        if len(unseen) > _HEAD_BYTES + _TAIL_BYTES:
            unseen = backlog.abridge(unseen, _HEAD_BYTES, _TAIL_BYTES)
        return self._emulate(0).repaint() + unseen

    def now(self) -> Emulator:
        """The screen after all output so far. Prefer `soon`, which lets the keeper's loop run."""
        self._lighten()
        return self._emulate(len(self._unseen))

    async def soon(self) -> Emulator:
        self._lighten()
        # Only what is there now: a flood could keep this going for ever.
        deadline = time.monotonic() + _CATCH_UP_S
        for _ in range(len(self._unseen) // _SLICE_BYTES):
            if time.monotonic() > deadline:
                break
            self._emulate(_SLICE_BYTES)
            await asyncio.sleep(0)
        return self.now()

    @property
    def _has_region(self) -> bool:
        return self._emulator is not None and self._emulator.has_region

    def _lighten(self) -> None:
        if len(self._unseen) > _SLICE_BYTES:
            self.shorten()
            if self._is_only_text and not self._has_region:
                self._unseen[:] = backlog.without_unseen_colours(bytes(self._unseen), 2 * self.rows)

    def _take_in_modes(self) -> None:
        """Modes from before a flood would keep every later `shorten` off its quick path."""
        first_line_bytes = self._unseen.find(b"\n", 0, _SLICE_BYTES)
        if first_line_bytes >= 0 and backlog.is_only_text(bytes(self._unseen[first_line_bytes:])):
            self._emulate(first_line_bytes + 1)
            self._is_only_text = backlog.is_only_text(bytes(self._unseen))

    def _work_off(self) -> None:
        """What cannot be shortened is emulated little by little, so that none need be dropped."""
        self._background = None
        if len(self._unseen) > _SHORTEN_EVERY_BYTES // 2:
            self._emulate(_SLICE_BYTES)
            loop = asyncio.get_running_loop()
            self._background = loop.call_later(_BACKGROUND_PAUSE_S, self._work_off)

    def _emulate(self, count: int) -> Emulator:
        if self._emulator is None:
            from outlast.process.screen.emulator import Emulator

            self._emulator = Emulator(self.columns, self.rows, SCROLLBACK_LINES)
        data = bytes(self._unseen[:count])
        del self._unseen[:count]
        # A slice ends anywhere, but `shorten` must not be left the second half of a sequence.
        if self._unseen and b"\x1b" in data[-32:]:
            whole = data.rindex(b"\x1b")
            self._unseen[:0], data = data[whole:], data[:whole]
        self._emulator.feed(data)
        self._is_only_text |= not self._unseen
        if len(self._unseen) <= _SHORTEN_EVERY_BYTES // 2:
            self._shorten_at = _SHORTEN_EVERY_BYTES
        return self._emulator
