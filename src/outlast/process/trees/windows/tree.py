# ruff: noqa: E402
"""The wrapper's events, from one wait on the output pipes, one process and the keeper."""

import contextlib
import queue
import signal
import sys
import threading
import time
from ctypes import byref
from ctypes.wintypes import DWORD
from typing import TYPE_CHECKING, Literal

assert sys.platform == "win32"

from outlast.process.records import Launch, Member
from outlast.process.trees.contract import Event, Rung, TerminalPlan
from outlast.process.trees.windows.job import Job
from outlast.process.trees.windows.spawn import spawn
from outlast.process.trees.windows.streams import Input, Output, PseudoConsole
from outlast.system.win32 import api
from outlast.system.win32.handles import Handle, create_event, is_signalled, wait_for_any

if TYPE_CHECKING:
    from outlast.system.transport import Stream

_UTF_8 = 65001
_KEEPER_CHUNKS_AHEAD = 16
_LAST_FRAME_PATIENCE_S = 2.0


class WindowsTree:
    def __init__(self) -> None:
        self._job = Job()
        self._from_keeper: queue.Queue[bytes] = queue.Queue(_KEEPER_CHUNKS_AHEAD)
        self._keeper_spoke = create_event(stays_set=False)
        self._outputs: dict[Literal["out", "err"], Output] = {}
        self._input: Input | None = None
        self._console: PseudoConsole | None = None
        # The first process until it exits, then each leftover in turn.
        self._awaited: Handle | None = None
        self._exited = False
        # Commands share this process's hidden console, and may send Ctrl-C to all that is on it.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        api.SetConsoleCtrlHandler(None, False)  # or terminals would inherit "ignore Ctrl-C"

    def listen(self, keeper: Stream) -> None:
        threading.Thread(target=self._relay, args=[keeper], daemon=True).start()

    def _relay(self, keeper: Stream) -> None:
        data = None
        while data != b"":
            data = b""
            with contextlib.suppress(OSError):
                data = keeper.receive(None)
            self._from_keeper.put(data)
            api.SetEvent(self._keeper_spoke.value)

    def spawn(self, launch: Launch, piped: bool, terminal: TerminalPlan | None) -> None:
        self._exited = False
        keys = self._input = Input()
        try:
            self._awaited = self._start(launch, terminal, keys)
        except OSError:
            self._release()
            raise
        finally:
            keys.far_end.close()
            for output in self._outputs.values():
                output.far_end.close()
        keys.write(launch.stdin or b"")
        if not piped and terminal is None:
            keys.close()

    def _start(self, launch: Launch, terminal: TerminalPlan | None, keys: Input) -> Handle:
        job = self._job.handle.value
        out = err = self._outputs["out"] = Output()
        if terminal is not None:
            self._console = PseudoConsole(terminal.columns, terminal.rows, keys, out)
            return spawn(launch, job, console=self._console.handle.value)
        if launch.split_stderr:
            err = self._outputs["err"] = Output()
        # Programs encode for the console even when they write to a pipe. Set it for each command,
        # since the last may have changed it.
        api.SetConsoleCP(_UTF_8)
        api.SetConsoleOutputCP(_UTF_8)
        return spawn(launch, job, stdio=[stream.far_end.value for stream in (keys, out, err)])

    def next_events(self, timeout_s: float | None) -> list[Event]:
        reads = {kind: event for kind, pipe in self._outputs.items() if (event := pipe.begin())}
        processes = [self._awaited.value] if self._awaited else []
        wait_for_any([self._keeper_spoke.value, *reads.values(), *processes], timeout_s)
        events: list[Event] = [
            ("keeper", self._from_keeper.get()) for _ in range(self._from_keeper.qsize())
        ]
        for kind, event in reads.items():
            if is_signalled(event) and (data := self._outputs[kind].finish()):
                events.append((kind, data))
        if self._awaited and is_signalled(self._awaited.value):
            events += self._after_an_exit(self._awaited)
        return events

    def _after_an_exit(self, process: Handle) -> list[Event]:
        code = DWORD()
        with process as handle:
            api.GetExitCodeProcess(handle, byref(code))
        events = self._last_frames() if self._console and not self._exited else []
        self._awaited = self._job.open_any_member()
        events += [(kind, data) for kind, pipe in self._outputs.items() if (data := pipe.drain())]
        if not self._exited:
            self._exited = True
            events.append(("exit", code.value))
        if self._awaited is None:
            self._release()
            events.append(("empty", None))
        return events

    def _last_frames(self) -> list[Event]:
        """A console draws after its program has written, and only closing it says when it is done.

        That hangs up on any other program that uses it, as on POSIX.
        """
        assert self._console is not None
        self._console.close()
        screen = self._outputs["out"]
        events: list[Event] = []
        deadline = time.monotonic() + _LAST_FRAME_PATIENCE_S
        while (left_s := deadline - time.monotonic()) > 0 and (drawn := screen.begin()):
            if wait_for_any([drawn], left_s) and (data := screen.finish()):
                events.append(("out", data))
        return events

    def _release(self) -> None:
        for resource in (self._console, self._input, *self._outputs.values(), self._job):
            if resource is not None:
                resource.close()
        self._console, self._input, self._outputs = None, None, {}
        self._job = Job()

    def write(self, data: bytes) -> None:
        if self._input:
            self._input.write(data)

    def resize(self, columns: int, rows: int) -> None:
        if self._console:
            self._console.resize(columns, rows)

    def members(self) -> list[Member]:
        return self._job.members()

    def signal(self, rung: Rung) -> None:
        if self._console and rung != "kill":
            self._console.close()
        else:
            self._job.terminate()  # Windows cannot ask a process to stop
