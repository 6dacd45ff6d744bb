# ruff: noqa: E402
"""What a wrapper does alike on Linux and macOS. They differ in how they find the tree's members."""

import abc
import contextlib
import os
import select
import signal
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

assert sys.platform != "win32"

from outlast.process.identity import Identity, identities, own_identity
from outlast.process.identity.posix import Status, send_signal
from outlast.process.records import Launch, Member
from outlast.process.trees import posix_spawn
from outlast.process.trees.contract import Event, Rung, TerminalPlan

if TYPE_CHECKING:
    from outlast.system.transport import Stream

# Every command's environment names its wrapper, for when ancestry no longer does.
MARK = "OUTLAST_TREE"

_READ_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
# A stopped process acts on a signal only once it is continued.
_RUNGS = {
    "ask": (signal.SIGTERM, signal.SIGCONT),
    "hang up": (signal.SIGHUP, signal.SIGCONT),
    "kill": (signal.SIGKILL,),
}


def mark_of(wrapper: Identity) -> str:
    return f"{wrapper.pid}-{wrapper.started}"


def with_descendants(table: Iterable[Status], is_root: Callable[[Status], bool]) -> list[Status]:
    """Parents come before their children."""
    children: dict[int, list[Status]] = {}
    found = []
    for process in table:
        if is_root(process):
            found.append(process)
        else:
            children.setdefault(process.parent, []).append(process)
    for process in found:  # grows as it is walked
        found += children.pop(process.pid, [])
    return found


class PosixTree(abc.ABC):
    # How often to look again at leftovers whose exit sends no signal here.
    _recheck_s: float | None = None

    def __init__(self) -> None:
        # Commands stay in this session: it has no terminal for them to take, and it names them.
        with contextlib.suppress(PermissionError):
            os.setsid()
        self._wrapper = own_identity()
        self._nothing = os.open(os.devnull, os.O_RDONLY)
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        for number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._poll = select.poll()
        self._poll.register(self._signals, select.POLLIN)
        self._keeper: Stream | None = None
        self._leader = 0
        self._running = self._exited = self._sandboxed = False
        self._outputs: dict[int, Literal["out", "err"]] = {}
        self._write_ends: list[int] = []
        self._input: int | None = None
        self._unwritten = bytearray()
        self._keep_input_open = False

    @abc.abstractmethod
    def _processes(self) -> list[Status]: ...

    @abc.abstractmethod
    def _command_line(self, process: Status) -> str: ...

    @abc.abstractmethod
    def _is_empty(self, has_children: bool) -> bool: ...

    def listen(self, keeper: Stream) -> None:
        self._keeper = keeper
        self._poll.register(keeper.fileno(), select.POLLIN)

    def spawn(self, launch: Launch, piped: bool, terminal: TerminalPlan | None) -> None:
        env = {**launch.env, MARK: mark_of(self._wrapper)}
        source = self._nothing
        try:
            stdio: tuple[int, int, int] | str
            if terminal is not None:
                assert terminal.device is not None
                stdio = terminal.device
            else:
                if piped or launch.stdin:
                    source, self._input = os.pipe()
                    os.set_blocking(self._input, False)
                out = self._open_output("out")
                stdio = (source, out, self._open_output("err") if launch.split_stderr else out)
            self._leader = posix_spawn.start(launch, env, stdio)
        except OSError, ValueError:
            self._close_pipes()
            raise
        finally:
            if source != self._nothing:
                os.close(source)
        self._running, self._exited = True, False
        self._sandboxed = bool(launch.entry and launch.entry.get("init"))
        self._keep_input_open = piped
        self.write(launch.stdin or b"")

    def next_events(self, timeout_s: float | None) -> list[Event]:
        recheck = self._running and self._exited and self._recheck_s is not None
        if recheck:
            timeout_s = min(each for each in (timeout_s, self._recheck_s) if each is not None)
        events: list[Event] = []
        # poll takes milliseconds in a C int.
        ready = self._poll.poll(None if timeout_s is None else min(timeout_s, 86400) * 1000)
        should_reap = recheck and not ready
        for descriptor, _ in ready:
            if descriptor in self._outputs:
                self._read(descriptor, events)
            elif descriptor == self._signals:
                should_reap = True
                if any(number in _STOP_SIGNALS for number in os.read(descriptor, 4096)):
                    events.append(("stop", None))
            elif descriptor == self._input:
                self.write(b"")
            elif self._keeper is not None:
                events.append(("keeper", data := self._keeper.receive(None)))
                if not data:
                    self._poll.unregister(descriptor)
                    self._keeper = None
        if should_reap and self._running:
            self._reap(events)
        return events

    def write(self, data: bytes) -> None:
        if self._input is None:
            return
        self._unwritten += data
        try:
            del self._unwritten[: os.write(self._input, self._unwritten)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._close_input()
            return
        if self._unwritten:
            self._poll.register(self._input, select.POLLOUT)
        elif not self._keep_input_open:
            self._close_input()
        else:
            with contextlib.suppress(KeyError):
                self._poll.unregister(self._input)

    def resize(self, columns: int, rows: int) -> None:
        raise AssertionError("on POSIX the keeper holds the terminal")

    def members(self) -> list[Member]:
        return [Member(p.pid, p.started, self._command_line(p)) for p in self._commands_own()]

    def signal(self, rung: Rung) -> None:
        for process in self._processes() if rung == "kill" else self._commands_own():
            for number in _RUNGS[rung]:
                send_signal(process.pid, process.started, number, identities.started)

    def _commands_own(self) -> list[Status]:
        """Without bubblewrap's processes, which would die at once and cut a clean-up short."""
        return [p for p in self._processes() if not (self._sandboxed and p.name == "bwrap")]

    def _open_output(self, name: Literal["out", "err"]) -> int:
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._outputs[reading] = name
        # Holding the writing end spares a wake-up at the end of the file, which means nothing here.
        self._write_ends.append(writing)
        self._poll.register(reading, select.POLLIN)
        return writing

    def _read(self, descriptor: int, events: list[Event]) -> bool:
        try:
            events.append((self._outputs[descriptor], os.read(descriptor, _READ_BYTES)))
        except BlockingIOError:
            return False
        return True

    def _reap(self, events: list[Event]) -> None:
        code, has_children = None, True
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._leader and not self._exited:
                    code, self._exited = os.waitstatus_to_exitcode(child[1]), True
        except ChildProcessError:
            has_children = False
        empty = self._exited and self._is_empty(has_children)
        if code is not None or empty:
            for descriptor in self._outputs:
                for _ in range(_LARGEST_PIPE_BYTES // _READ_BYTES):  # leftovers may write on
                    if not self._read(descriptor, events):
                        break
        if code is not None:
            events.append(("exit", code))
        if empty:
            self._running = False
            self._close_pipes()
            events.append(("empty", None))

    def _close_input(self) -> None:
        if self._input is not None:
            with contextlib.suppress(KeyError):
                self._poll.unregister(self._input)
            os.close(self._input)
        self._input, self._unwritten = None, bytearray()

    def _close_pipes(self) -> None:
        self._close_input()
        for descriptor in self._outputs:
            self._poll.unregister(descriptor)
        for descriptor in (*self._outputs, *self._write_ends):
            os.close(descriptor)
        self._outputs, self._write_ends = {}, []
