"""The outer end of a POSIX pseudo-terminal, on the keeper's loop."""

import asyncio
import contextlib
import os
import struct
import sys
from collections.abc import Callable

assert sys.platform != "win32"

import fcntl  # noqa: E402
import termios  # noqa: E402

_BATCH_BYTES = 128 * 1024
# A read this large means that the program is ahead of us, and more is probably there.
_FLOOD_BYTES = 512
# Python names it only from 3.13. Without it, erasing in a line removes one byte of a character.
_IUTF8 = 0x4000


class PosixPty:
    def __init__(self, columns: int, rows: int, on_output: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_output = on_output
        # The inner end stays open here, so the outer one never reports an end before `close`.
        self._outer, self._inner = os.openpty()
        self._open = True
        self._unwritten = bytearray()
        self._awaiting_room = False
        self.device = os.ttyname(self._inner)
        settings = termios.tcgetattr(self._inner)
        settings[0] |= _IUTF8
        termios.tcsetattr(self._inner, termios.TCSANOW, settings)
        self.resize(columns, rows)
        os.set_blocking(self._outer, False)
        self._loop.add_reader(self._outer, self._read)

    @property
    def pending_bytes(self) -> int:
        return len(self._unwritten)

    def write(self, data: bytes) -> None:
        if not self._open:
            return
        self._unwritten += data
        try:
            del self._unwritten[: os.write(self._outer, self._unwritten)]
        except BlockingIOError:
            pass
        except OSError:  # hung up
            self._unwritten.clear()
        if self._awaiting_room != bool(self._unwritten):
            self._awaiting_room = not self._awaiting_room
            if self._awaiting_room:
                self._loop.add_writer(self._outer, self.write, b"")
            else:
                self._loop.remove_writer(self._outer)

    def resize(self, columns: int, rows: int) -> None:
        if self._open:
            fcntl.ioctl(self._outer, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def hides_input(self) -> bool:
        with contextlib.suppress(termios.error):
            if self._open:
                flags = termios.tcgetattr(self._outer)[3]
                return bool(flags & termios.ICANON and not flags & termios.ECHO)
        return False

    def close(self) -> None:
        if not self._open:
            return
        for _ in range(1024):  # bounded, in case some outsider is writing to it
            if not self._read():
                break
        self._open = False
        self._loop.remove_reader(self._outer)
        self._loop.remove_writer(self._outer)
        os.close(self._outer)
        os.close(self._inner)

    def _read(self) -> bool:
        """The kernel hands over 4 KB at a time, so a flood is gathered before it is passed on."""
        pieces, size = [], 0
        while size < _BATCH_BYTES:
            try:
                piece = os.read(self._outer, 16384)
            except BlockingIOError:
                break
            except OSError:
                piece = b""
            if not piece:  # macOS revokes the inner end when its session's leader exits
                self._loop.remove_reader(self._outer)
                break
            pieces.append(piece)
            size += len(piece)
            if size < _FLOOD_BYTES:
                break
        if pieces:
            self._on_output(b"".join(pieces))
        return bool(pieces)
