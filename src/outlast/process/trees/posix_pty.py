"""Terminal devices on the keeper's loop: the outer end of a pseudo-terminal, or a viewer's own."""

import asyncio
import contextlib
import os
import struct
import sys
from collections.abc import Callable

from outlast.process.trees.contract import Port
from outlast.process.trees.posix_loop import RelayLoop

assert sys.platform != "win32"

import fcntl  # noqa: E402
import termios  # noqa: E402

_BATCH_BYTES = 32 * 1024
# A read this large means that the program is ahead of us, and more is probably there.
_FLOOD_BYTES = 512


class PosixPort:
    def __init__(self, descriptor: int, on_data: Callable[[bytes], None]) -> None:
        self.on_drained: Callable[[], object] = lambda: None
        loop = asyncio.get_running_loop()
        assert isinstance(loop, RelayLoop)
        self._loop = loop
        self._descriptor = descriptor
        self._on_data = on_data
        self._open = True
        self._unwritten = bytearray()
        os.set_blocking(descriptor, False)
        self._loop.add_relay(descriptor, self._read)

    @property
    def pending_bytes(self) -> int:
        return len(self._unwritten)

    def write(self, data: bytes) -> None:
        if self._unwritten:
            self._unwritten += data
        elif self._open and (taken := self._offer(data)) < len(data):
            self._unwritten += data[taken:]
            self._loop.add_writer(self._descriptor, self._write_more)

    def discard_pending(self) -> None:
        del self._unwritten[1:]  # the last byte tells when there is room again

    def close(self) -> None:
        if self._open:
            self._open = False
            self._unwritten.clear()
            self._loop.remove_relay(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            os.close(self._descriptor)

    def _offer(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            return 0
        except OSError:  # hung up
            return len(data)

    def _write_more(self) -> None:
        del self._unwritten[: self._offer(self._unwritten)]
        if not self._unwritten:
            self._loop.remove_writer(self._descriptor)
            self.on_drained()

    def _read(self) -> bool:
        """The kernel hands over 4 KB at a time, so a flood is gathered before it is passed on."""
        pieces, size = [], 0
        while size < _BATCH_BYTES:
            try:
                piece = os.read(self._descriptor, 16384)
            except BlockingIOError:
                break
            except OSError:
                piece = b""
            if not piece:  # hung up; macOS does that when a session's leader exits
                self._loop.remove_relay(self._descriptor)
                break
            pieces.append(piece)
            size += len(piece)
            if size < _FLOOD_BYTES:
                break
        if pieces:
            self._on_data(b"".join(pieces))
        return bool(pieces)


class PosixPty(PosixPort):
    def __init__(self, columns: int, rows: int, on_output: Callable[[bytes], None]) -> None:
        # The inner end stays open here, so the outer one never reports an end before `close`.
        outer, self._inner = os.openpty()
        super().__init__(outer, on_output)
        self.device = os.ttyname(self._inner)
        settings = termios.tcgetattr(self._inner)
        settings[0] |= termios.IUTF8  # or erasing in a line removes one byte of a character
        termios.tcsetattr(self._inner, termios.TCSANOW, settings)
        self.resize(columns, rows)

    def resize(self, columns: int, rows: int) -> None:
        if self._open:
            size = struct.pack("HHHH", rows, columns, 0, 0)
            fcntl.ioctl(self._descriptor, termios.TIOCSWINSZ, size)

    def hides_input(self) -> bool:
        with contextlib.suppress(termios.error):
            if self._open:
                flags = termios.tcgetattr(self._descriptor)[3]
                return bool(flags & termios.ICANON and not flags & termios.ECHO)
        return False

    def borrow(
        self, device: str, file_system: int, on_input: Callable[[bytes], None]
    ) -> Port | None:
        try:
            descriptor = os.open(device, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError:
            return None
        if os.isatty(descriptor) and os.fstat(descriptor).st_dev == file_system:
            return PosixPort(descriptor, on_input)
        os.close(descriptor)
        return None

    def close(self) -> None:
        if self._open:
            for _ in range(1024):  # bounded, in case some outsider is writing to it
                if not self._read():
                    break
            super().close()
            os.close(self._inner)
