"""Terminals, for every front end. Only `open` needs the host; the rest goes to the keeper.

A terminal is described by a dict: `id`, `owner` (a session's id), `command`, `cwd`, `opened`,
`columns`, `rows`, `viewers`, `running`, `exit` and `hides_input` (it is asking for a password).
Wherever an id is taken, so is the start of one. Nothing that is typed here is recorded.
"""

import os

from outlast.client.keeper import KeeperConnection, ask_keeper
from outlast.errors import NotFound
from outlast.home import Home
from outlast.process.wire import data_frame, frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from outlast.process.wire import Header


class Terminals:
    def __init__(self, home: Home | None = None) -> None:
        self.home = home or Home()

    def open(
        self,
        argv: Sequence[str] = (),
        *,
        folder: str = ".",
        columns: int = 120,
        rows: int = 40,
        sandbox: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Returns the new terminal's id. With no `argv`, it runs a shell."""
        from outlast.client.connection import Connection, environment

        with Connection(self.home) as connection:
            opened = connection.call(
                "terminal.open",
                key=os.urandom(12).hex(),
                workspace=os.path.abspath(folder),
                argv=[*argv],
                columns=columns,
                rows=rows,
                sandbox=sandbox,
                env=environment() if env is None else dict(env),
            )
        return str(opened["id"])

    def list(self) -> Sequence[Header]:
        """Oldest first, with some that have ended."""
        reply = ask_keeper(self.home, {"op": "list_terminals"})
        return [] if reply is None else [*reply["terminals"]]

    def send(self, terminal_id: str, text: str = "", keys: Sequence[str] = ()) -> None:
        """Types the text, in which a newline is Enter, and then presses the named keys."""
        self._ask("type", terminal_id, text=text, keys=[*keys])

    def read(
        self,
        terminal_id: str,
        *,
        after: int | None = None,
        quiet_s: float = 0,
        timeout_s: float = 0,
        counts_past: bool = False,
    ) -> Header:
        """Its description, with the screen's `text`, its `cursor` and the `scrollback` lines.

        It waits for more than `after` of its `output_bytes`, and then for quiet. With
        `counts_past`, a terminal that has been quiet since the last `send` is quiet already.
        """
        waits = {"after": after, "quiet_s": quiet_s, "timeout_s": timeout_s}
        return self._ask("read_terminal", terminal_id, **waits, counts_past=counts_past)

    def resize(self, terminal_id: str, columns: int, rows: int) -> Header:
        return self._ask("resize_terminal", terminal_id, columns=columns, rows=rows)

    def kill(self, terminal_id: str) -> Header:
        """Hangs up, waits a second, then kills its whole tree. Safe twice."""
        return self._ask("close_terminal", terminal_id)

    def attach(self, terminal_id: str, size: tuple[int, int] | None = None) -> Attachment:
        """With `size`, in columns and rows, the terminal takes that size first."""
        return Attachment(self.home, {"id": terminal_id, **(_size(*size) if size else {})})

    def _ask(self, operation: str, terminal_id: str, **fields: object) -> Header:
        reply = ask_keeper(self.home, {"op": operation, "id": terminal_id, **fields})
        if reply is None:
            raise _no_terminal(terminal_id)
        return reply


class Attachment:
    """A terminal's bytes, beginning with a repaint of its screen.

    One thread may `receive` while others `send`, `resize` or `close`. A viewer that falls too far
    behind is dropped from the output. If it reads on, it joins again with a repaint, and `skips`
    counts those times. What it types arrives throughout.

    The request may also hold `detach_keys`, any of which in the input ends the attachment, and a
    `device` (see `console.Lendable`). If `description["borrowed"]` says that the keeper took
    the device, it reads and writes there by itself, and `receive` only waits for the end.
    """

    def __init__(self, home: Home, request: Header) -> None:
        self.skips = 0
        # Once `receive` has returned b"": whether the terminal ended, and its exit record if any.
        self.has_ended = False
        self.exit: Header | None = None
        self.is_full_screen = False  # whether the viewer was left on its alternate screen
        self._is_closed = False
        try:
            self._connection = KeeperConnection(home)
            try:
                self.description = self._connection.ask({"op": "attach", **request})
            except BaseException:
                self.close()
                raise
        except OSError:
            raise _no_terminal(request["id"]) from None
        self.id: str = self.description["id"]

    def __enter__(self) -> Attachment:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def receive(self, timeout_s: float | None = None) -> bytes:
        """b"" when the terminal has ended or this is closed. TimeoutError if nothing comes."""
        while not (self._is_closed or self.has_ended):
            try:
                message, data = self._connection.receive(timeout_s)
            except ConnectionError:
                self.has_ended = not self._is_closed  # it died with its keeper
                self.is_full_screen = True  # for all that anybody knows
                break
            if data:
                return data
            if message.get("op") == "dropped":
                self.skips += 1
                self._send(frame({"op": "rejoin"}))
            elif message.get("op") in ("ended", "detached"):
                self.has_ended, self.exit = message["op"] == "ended", message["exit"]
                self.is_full_screen, self._is_closed = message["full_screen"], True
        return b""

    def send(self, data: bytes) -> None:
        self._send(data_frame(data))

    def resize(self, columns: int, rows: int) -> None:
        self._send(frame(_size(columns, rows)))

    def close(self) -> None:
        self._is_closed = True
        self._connection.close()

    def _send(self, data: bytes) -> None:
        try:
            self._connection.send(data)
        except OSError:  # `receive` reports the end
            return


def _size(columns: int, rows: int) -> Header:
    return {"columns": columns, "rows": rows}


def _no_terminal(terminal_id: str) -> NotFound:
    return NotFound(f"There is no terminal {terminal_id!r}. `outlast term new` opens one.")
