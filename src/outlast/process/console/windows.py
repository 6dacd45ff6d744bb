# ruff: noqa: E402
"""The console's VT modes. Input is read as records, which also report a change of size."""

import codecs
import msvcrt
import os
import sys
from collections.abc import Callable
from ctypes import byref
from ctypes.wintypes import DWORD

assert sys.platform == "win32"

from outlast.system.win32 import api
from outlast.system.win32.handles import create_event, wait_for_any
from outlast.system.win32.structures import INPUT_RECORD

_ENABLE_WINDOW_INPUT = 0x8
_ENABLE_VIRTUAL_TERMINAL_INPUT = 0x200
_COOKED_INPUT = 0x7  # ENABLE_PROCESSED_INPUT | ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT
# ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING | DISABLE_NEWLINE_AUTO_RETURN
_RAW_OUTPUT = 0xD
_KEY_EVENT = 1
_WINDOW_BUFFER_SIZE_EVENT = 4
_VK_MENU = 0x12
_RECORDS_PER_READ = 512
# A pseudoconsole asks its terminal to send keys as Win32 records, which would hide the detach key.
_WIN32_INPUT_MODE = b"\x1b[?9001h"


class WindowsConsole:
    def __init__(self) -> None:
        self._keys, self._screen = msvcrt.get_osfhandle(0), msvcrt.get_osfhandle(1)
        try:
            self._saved = {handle: _mode_of(handle) for handle in (self._keys, self._screen)}
        except OSError as error:
            raise OSError("standard input and output are not a console") from error
        self._interrupted = create_event(stays_set=True)
        # A character may be split between two records, or between two writes.
        self._decode_keys = codecs.getincrementaldecoder("utf-16-le")("replace").decode
        self._decode_output = codecs.getincrementaldecoder("utf-8")("replace").decode

    def enter(self, on_resize: Callable[[], None]) -> None:
        self._on_resize = on_resize
        raw_input = _ENABLE_WINDOW_INPUT | _ENABLE_VIRTUAL_TERMINAL_INPUT
        api.SetConsoleMode(self._keys, self._saved[self._keys] & ~_COOKED_INPUT | raw_input)
        api.SetConsoleMode(self._screen, self._saved[self._screen] | _RAW_OUTPUT)

    def leave(self) -> None:
        for handle, mode in self._saved.items():
            api.SetConsoleMode(handle, mode)

    def read(self) -> bytes:
        records, count = (INPUT_RECORD * _RECORDS_PER_READ)(), DWORD()
        while wait_for_any([self._interrupted.value, self._keys], None) == self._keys:
            try:
                api.ReadConsoleInputW(self._keys, records, len(records), byref(count))
            except OSError:  # the window was closed
                break
            arrived = records[: count.value]
            if any(record.EventType == _WINDOW_BUFFER_SIZE_EVENT for record in arrived):
                self._on_resize()
            if text := self._decode_keys(b"".join(map(_typed, arrived))):
                return text.encode("utf-8")
        return b""

    def interrupt(self) -> None:
        api.SetEvent(self._interrupted.value)

    def write(self, data: bytes) -> None:
        text = self._decode_output(data.replace(_WIN32_INPUT_MODE, b""))
        units, written = text.encode("utf-16-le"), DWORD()
        while units:
            api.WriteConsoleW(self._screen, units, len(units) // 2, byref(written), None)
            units = units[written.value * 2 :]

    def size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(1)
        return columns, rows


def _mode_of(handle: int) -> int:
    mode = DWORD()
    api.GetConsoleMode(handle, byref(mode))
    return mode.value


def _typed(record: INPUT_RECORD) -> bytes:
    """A character typed as Alt and its number arrives with the release of Alt."""
    is_character = record.EventType == _KEY_EVENT and record.UnicodeChar
    if is_character and (record.bKeyDown or record.wVirtualKeyCode == _VK_MENU):
        return int(record.UnicodeChar).to_bytes(2, "little") * max(int(record.wRepeatCount), 1)
    return b""
