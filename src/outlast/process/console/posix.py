"""Raw mode through termios."""

import os
import select
import signal
import sys
from collections.abc import Callable

assert sys.platform != "win32"

import termios  # noqa: E402
import tty  # noqa: E402

_RESIZED, _INTERRUPTED = b"r", b"i"


class PosixConsole:
    def __init__(self) -> None:
        if not (os.isatty(0) and os.isatty(1)):
            raise OSError("standard input and output are not a terminal")
        self._saved = termios.tcgetattr(0)
        self._woken, self._wake = os.pipe()
        self._sources = [0, self._woken]

    def enter(self, on_resize: Callable[[], None]) -> None:
        self._on_resize = on_resize
        signal.signal(signal.SIGWINCH, lambda *_: os.write(self._wake, _RESIZED))
        signal.signal(signal.SIGTERM, lambda *_: self.interrupt())
        tty.setraw(0, termios.TCSADRAIN)

    def leave(self) -> None:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.isatty(0):
            termios.tcsetattr(0, termios.TCSADRAIN, self._saved)

    def read(self) -> bytes:
        # select, because poll does not work on macOS's terminals.
        while self._woken in select.select(self._sources, [], [])[0]:
            if _INTERRUPTED in os.read(self._woken, 4096):
                return b""
            self._on_resize()
        try:
            return os.read(0, 65536)
        except OSError:  # EIO: the window was closed
            return b""

    def interrupt(self) -> None:
        os.write(self._wake, _INTERRUPTED)

    def write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(1, data) :]
            except BlockingIOError:  # another program left the terminal non-blocking
                select.select([], [1], [])

    def size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(1)
        return columns or 80, rows or 24

    def device(self) -> tuple[str, int] | None:
        try:
            name = os.ttyname(0)
            # /dev/tty is a different terminal to each process.
            return (name, os.fstat(0).st_dev) if name == os.ttyname(1) != "/dev/tty" else None
        except OSError:
            return None

    def stop_reading(self) -> None:
        self._sources.remove(0)
