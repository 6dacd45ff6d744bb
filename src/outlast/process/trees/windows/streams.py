# ruff: noqa: E402
"""A command's input and output, and the pseudoconsole that may stand between them and it."""

import _winapi
import contextlib
import os
import queue
import sys
import threading
from ctypes import byref
from ctypes.wintypes import DWORD, HANDLE

assert sys.platform == "win32"

from outlast.system.win32 import api, pipes
from outlast.system.win32.handles import Handle, PipeReader
from outlast.system.win32.structures import COORD


class Output(PipeReader):
    """A named pipe, since an anonymous one cannot be waited on. `far_end` is the child's."""

    def __init__(self) -> None:
        name = pipes.PREFIX + os.urandom(16).hex()
        super().__init__(pipes.create_instance(name))
        self.far_end = pipes.open_client(name, overlapped=False)

    def drain(self) -> bytes:
        """All that has been written so far, without waiting for more."""
        data = self.cancel()
        waiting = DWORD()
        with contextlib.suppress(OSError):  # at the end of the pipe
            api.PeekNamedPipe(self.pipe.value, None, 0, None, byref(waiting), None)
        wanted_bytes = len(data) + waiting.value
        while len(data) < wanted_bytes and self.begin():
            data += self.finish()
        return data

    def close(self) -> None:
        super().close()
        self.far_end.close()


class Input:
    """Writes on a thread, which closes the near end. `far_end` is the child's."""

    def __init__(self) -> None:
        self.far_end, self._near_end = map(Handle, _winapi.CreatePipe(None, 0))
        self._queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._pump, daemon=True).start()

    def write(self, data: bytes) -> None:
        if data and self._near_end.value:
            self._queue.put(data)

    def close(self) -> None:
        """The child reads end of file after what is already written."""
        self._queue.put(b"")

    def _pump(self) -> None:
        with self._near_end as pipe, contextlib.suppress(OSError):  # the reader has gone
            while data := self._queue.get():
                _winapi.WriteFile(pipe, data)


class PseudoConsole:
    """`close` is its one closer. It copies the far ends, which the caller still has to close."""

    def __init__(self, columns: int, rows: int, keys: Input, screen: Output) -> None:
        console = HANDLE()
        api.CreatePseudoConsole(
            COORD(columns, rows), keys.far_end.value, screen.far_end.value, 0, byref(console)
        )
        self.handle = Handle(console.value or 0)

    def resize(self, columns: int, rows: int) -> None:
        # A console whose last program has just gone refuses, and no size matters then.
        with contextlib.suppress(OSError):
            if self.handle.value:
                api.ResizePseudoConsole(self.handle.value, COORD(columns, rows))

    def close(self) -> None:
        """Hangs up on its programs. On a thread: it blocks until the last output has been read."""
        if console := self.handle.detach():
            threading.Thread(target=api.ClosePseudoConsole, args=[console], daemon=True).start()
