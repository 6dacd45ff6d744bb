"""Handles, waiting on them, and reading from them without blocking."""

import _thread
import _winapi
import sys
import time

from outlast.system.win32 import api

assert sys.platform == "win32"

_READ_BYTES = 65536


class Handle:
    """The one closer of a handle. Values are recycled, so it is forgotten as it is closed."""

    def __init__(self, value: int) -> None:
        self.value = value
        self._lock = _thread.allocate_lock()

    def detach(self) -> int:
        """Makes the caller the closer. 0 if the handle is already closed."""
        with self._lock:
            value, self.value = self.value, 0
        return value

    def close(self) -> None:
        if value := self.detach():
            api.CloseHandle(value)

    def __enter__(self) -> int:
        return self.value

    def __exit__(self, *_: object) -> None:
        self.close()


def create_event(*, stays_set: bool) -> Handle:
    return Handle(api.CreateEventW(None, stays_set, False, None))


def open_file(path: str, access: int, sharing: int, disposition: int, flags: int = 0) -> Handle:
    try:
        return Handle(api.CreateFileW(path, access, sharing, None, disposition, flags, None))
    except OSError as error:
        error.filename = path
        raise


def wait_for_any(handles: list[int], timeout_s: float | None) -> int | None:
    """The first of the handles that is signalled, or None in time. Ctrl-C interrupts it."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    while True:
        timeout_ms = api.INFINITE
        if deadline is not None:
            left_ms = (deadline - time.monotonic()) * 1000
            timeout_ms = int(min(max(left_ms + 0.999, 0), api.INFINITE - 1))
        try:
            index = _winapi.WaitForMultipleObjects(handles, False, timeout_ms)
        except InterruptedError:  # Ctrl-C, whose handler did not raise
            continue
        return None if index == api.WAIT_TIMEOUT else handles[index]


def is_signalled(handle: int) -> bool:
    return _winapi.WaitForSingleObject(handle, 0) != api.WAIT_TIMEOUT


class PipeReader:
    """Keeps at most one read pending on an overlapped pipe, so a wait can be left at any time."""

    def __init__(self, pipe: Handle) -> None:
        self.pipe = pipe
        self.ended = False
        self._pending: _winapi.Overlapped | None = None

    def begin(self) -> int | None:
        """An event that is set once `finish` will not block. None at the end of the pipe."""
        if self._pending is None and not self.ended:
            try:
                self._pending = _winapi.ReadFile(self.pipe.value, _READ_BYTES, overlapped=True)[0]
            except OSError as error:
                self._end(error)
        return self._pending.event if self._pending else None

    def finish(self) -> bytes:
        """What the pending read got. Nothing if it was cancelled, as when its thread exits."""
        pending, self._pending = self._pending, None
        if pending is None:
            return b""
        try:
            pending.GetOverlappedResult(True)
        except OSError as error:
            self._end(error)
            return b""
        return pending.getbuffer() or b""

    def cancel(self) -> bytes:
        if self._pending is not None:
            self._pending.cancel()
        return self.finish()

    def close(self) -> None:
        self.cancel()
        self.ended = True
        self.pipe.close()

    def _end(self, error: OSError) -> None:
        if error.winerror not in api.PIPE_ENDED:
            raise error
        self.ended = True
