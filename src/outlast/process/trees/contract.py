"""What a platform supplies so that a command's whole tree has an owner."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from outlast.home import Home
from outlast.process.identity import Identity
from outlast.process.records import Launch, Member

if TYPE_CHECKING:
    from outlast.system.transport import Stream

Rung = Literal["ask", "hang up", "kill"]
Event = tuple[Literal["out", "err", "exit", "empty", "keeper", "stop"], Any]


class TerminalPlan(NamedTuple):
    columns: int
    rows: int
    # The name of the keeper's `Pty`, or None where the tree makes the terminal itself.
    device: str | None


class Tree(Protocol):
    """A wrapper's view of the operating system: one command at a time, and all its descendants.

    `spawn` starts `launch.argv`, found on the launch's own PATH, or raises OSError with nothing
    left running. No descendant can leave the tree. Its stdin is `launch.stdin` and then end of
    file; with `piped`, or on a terminal, it stays open for `write`. Without `launch.split_stderr`
    stderr shares stdout's pipe. `spawn` may be called again once "empty" has been reported.

    `next_events` waits until something happens or `timeout_s` passes, and may return nothing:
      ("out", bytes), ("err", bytes)  output, in order. Only a bounded amount is ever read ahead.
      ("exit", int)      the first process exited: its code, or minus a signal's number. All that
                         it wrote was reported before, even if others still hold the pipe.
      ("empty", None)    once, after "exit": no process is left, and all output was reported.
      ("keeper", bytes)  from the stream given to `listen`. After b"", its end, it is forgotten.
      ("stop", None)     the wrapper itself was asked to stop.

    `write` never blocks, and ignores a reader that is gone. `resize` applies to a terminal that the
    tree made. `members` lists the live processes. `signal` takes one rung of the ladder to each;
    a platform that has no such rung does the nearest thing that it has. It does not wait.
    """

    def listen(self, keeper: Stream) -> None: ...
    def spawn(self, launch: Launch, piped: bool, terminal: TerminalPlan | None) -> None: ...
    def next_events(self, timeout_s: float | None) -> list[Event]: ...
    def write(self, data: bytes) -> None: ...
    def resize(self, columns: int, rows: int) -> None: ...
    def members(self) -> list[Member]: ...
    def signal(self, rung: Rung) -> None: ...


class Port(Protocol):
    """A terminal device on the keeper's loop. What it reads goes to the callback it was made with.

    `write` never blocks. `pending_bytes` is how much the device has yet to take, and `on_drained`
    is called when that has fallen to 0, also after `discard_pending`. `close` is safe twice.
    """

    on_drained: Callable[[], object]

    @property
    def pending_bytes(self) -> int: ...
    def write(self, data: bytes) -> None: ...
    def discard_pending(self) -> None: ...
    def close(self) -> None: ...


class Pty(Port, Protocol):
    """A terminal whose outer end is in the keeper, so that its bytes take no extra hop.

    `resize` reaches the program. `hides_input` is true while the terminal reads lines without
    echoing them, as for a password. `close` first delivers the output that is left.

    `borrow` opens a viewer's own terminal, as named by `console.Lendable`. It returns None
    if that is not allowed, or if the name means another device here.
    """

    device: str

    def resize(self, columns: int, rows: int) -> None: ...
    def hides_input(self) -> bool: ...
    def borrow(
        self, device: str, file_system: int, on_input: Callable[[bytes], None]
    ) -> Port | None: ...


class Nursery(Protocol):
    """The keeper's view of the operating system. It is made on the keeper's running loop.

    `start_wrapper` starts a process that runs `outlast.process.wrapper.serve(home, keeper)` and
    outlives the keeper. It does not wait. Without fork, that is
    `python -m outlast.process.wrapper HOME PID STARTED BOOT`.

    `kill_orphans` kills what is left of a dead wrapper's tree and returns how many processes it
    found; the keeper repeats it until that is 0. `witnessed` says that the wrapper died just now.
    Where a tree dies with its wrapper, it returns 0.

    `open_pty` returns None where a terminal must be made by the process that starts the program.
    The wrapper's `Tree` then makes it, and its bytes pass through the wrapper.

    The constructor takes `before_reaping`, which is called before the nursery collects children
    that it did not start, so that their owner can collect them first.
    """

    def start_wrapper(self, home: Home, keeper: Identity) -> None: ...
    def kill_orphans(self, wrapper: Identity, witnessed: bool) -> int: ...
    def open_pty(
        self, columns: int, rows: int, on_output: Callable[[bytes], None]
    ) -> Pty | None: ...
