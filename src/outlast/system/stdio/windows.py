# ruff: noqa: E402
"""The C library takes NUL for a terminal, and calls a broken pipe an invalid argument."""

import contextlib
import errno
import io
import msvcrt
import sys
from ctypes import byref
from ctypes.wintypes import DWORD

assert sys.platform == "win32"

from outlast.system.win32 import api

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_COLOURS = 0x5  # ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING


class _Redirected(io.FileIO):
    def isatty(self) -> bool:
        return False

    def write(self, data: ReadableBuffer, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            raise BrokenPipeError(errno.EPIPE, "The reader has gone") from None


def prepare() -> None:
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        handle, mode = msvcrt.get_osfhandle(stream.fileno()), DWORD()
        try:
            api.GetConsoleMode(handle, byref(mode))
        except OSError:
            setattr(sys, name, _reopen(stream))
            continue
        if stream.writable():
            with contextlib.suppress(OSError):  # a console set to "legacy"
                api.SetConsoleMode(handle, mode.value | _COLOURS)


def _reopen(stream: io.TextIOWrapper) -> io.TextIOWrapper:
    raw = _Redirected(stream.fileno(), "w" if stream.writable() else "r", closefd=False)
    buffer = io.BufferedWriter(raw) if stream.writable() else io.BufferedReader(raw)
    prompt = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=prompt)
