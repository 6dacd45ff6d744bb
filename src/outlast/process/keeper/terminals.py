"""What the host and clients may ask about terminals."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from outlast.errors import NotFound, OutlastError, Refused, UsageError
from outlast.process.keeper.command import Answer, Command
from outlast.process.keeper.commands import Commands
from outlast.process.keeper.requests import Handler
from outlast.process.keeper.terminal import Terminal
from outlast.process.keeper.viewer import Viewer
from outlast.process.peer import Peer
from outlast.process.trees.contract import Nursery
from outlast.process.wire import error_reply

if TYPE_CHECKING:
    from outlast.process.wire import Header

MAX_COLUMNS, MAX_ROWS = 1000, 500
# The last screens of ended terminals can be read until there are more than this.
KEPT_ENDED = 64


class Terminals:
    def __init__(self, commands: Commands, nursery: Nursery) -> None:
        self._commands = commands
        self._nursery = nursery
        self._terminals: dict[str, Terminal] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.handlers: dict[str, Handler] = {
            "list_terminals": self._list,
            "type": self._about(self._type),
            "read_terminal": self._about(self._read),
            "resize_terminal": self._about(self._resize),
            "close_terminal": self._about(self._close),
        }

    def open(self, request: Header, launch: bytes, reply: Answer) -> None:
        terminal_id = request["id"]
        if terminal_id in self._commands.live:
            reply({"state": "running"})
            return
        if (stored := self._commands.stored_status(terminal_id))["state"] != "unclaimed":
            reply(stored)
            return
        _check_size(request)
        command = Command(terminal_id, request["owner"])
        try:
            terminal = self._terminals[terminal_id] = Terminal(command, request, self._nursery)
        except OSError as error:
            raise Refused(f"No terminal can be made: {error.strerror}. Close some.") from None
        command.on_started.append(reply)
        self._commands.start(command, {"announce": True, "terminal": terminal.plan}, launch)
        ended = [name for name, each in self._terminals.items() if each.ending is not None]
        for name in ended[:-KEPT_ENDED]:
            del self._terminals[name]
        if len(ended) > KEPT_ENDED:  # screens are cyclic and old, so Python would free them late
            asyncio.get_running_loop().call_soon(gc.collect)

    def attach(self, peer: Peer, request: Header, reply: Answer) -> None:
        """From here on the connection carries the terminal's bytes, and the viewer's sizes."""
        terminal = self._find(request["id"])
        device = request.get("device")
        if terminal.pty is not None and device and device[0] == terminal.pty.device:
            raise UsageError("This is that terminal. Attach to it from another.")
        viewer = Viewer(peer, lambda: self._spawn(terminal.rejoin(viewer)))
        detach_keys = [key.encode() for key in request.get("detach_keys", ())]

        def on_input(data: bytes) -> None:
            for key in detach_keys:
                if (at := data.find(key)) >= 0:
                    terminal.write(data[:at])
                    terminal.see_off(viewer)
                    return
            terminal.write(data)

        def hear(_: Peer, message: Header, data: bytes) -> None:
            if not message:
                on_input(data)
            elif message.get("op") == "rejoin":
                viewer.rejoin()
            elif "columns" in message:
                columns = max(2, min(message["columns"], MAX_COLUMNS))
                terminal.resize(columns, max(2, min(message["rows"], MAX_ROWS)))

        def on_close() -> None:
            terminal.viewers.discard(viewer)
            viewer.release()

        peer.on_frame, peer.on_close = hear, on_close
        if terminal.pty is not None and device:
            viewer.port = terminal.pty.borrow(device[0], device[1], on_input)
        hear(peer, request, b"")
        reply({**terminal.describe(), "borrowed": viewer.port is not None})
        self._spawn(terminal.show_to(viewer))

    def _find(self, name: str) -> Terminal:
        if name in self._terminals:
            return self._terminals[name]
        matches = [each for each in self._terminals if name and each.startswith(name)]
        if len(matches) > 1:
            raise UsageError(f"{name!r} could be any of {', '.join(matches)}. Give more of the id.")
        if not matches:
            raise NotFound(f"There is no terminal {name!r}. `outlast term ls` lists them.")
        return self._terminals[matches[0]]

    def _about(self, action: Callable[[Terminal, Header], Awaitable[Header]]) -> Handler:
        async def perform(request: Header, reply: Answer) -> None:
            try:
                reply(await action(self._find(request["id"]), request))
            except OutlastError as error:
                reply(error_reply(error))

        return lambda request, body, reply: self._spawn(perform(request, reply))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _list(self, request: Header, body: bytes, reply: Answer) -> None:
        reply({"terminals": [terminal.describe() for terminal in self._terminals.values()]})

    async def _type(self, terminal: Terminal, request: Header) -> Header:
        await terminal.type(request.get("text", ""), request.get("keys", []), request.get("once"))
        return {}

    async def _read(self, terminal: Terminal, request: Header) -> Header:
        waits = (request.get("after"), request.get("quiet_s", 0), request.get("timeout_s", 0))
        settled = await terminal.wait(*waits, request.get("counts_past", False))
        return {**await terminal.read(), "settled": settled}

    async def _resize(self, terminal: Terminal, request: Header) -> Header:
        _check_size(request)
        await terminal.screen.soon()
        terminal.resize(request["columns"], request["rows"])
        return terminal.describe()

    async def _close(self, terminal: Terminal, request: Header) -> Header:
        if terminal.ending is None:
            closed = asyncio.Event()
            terminal.command.on_done.append(lambda _: closed.set())
            self._commands.end(terminal.command)
            await closed.wait()
        return terminal.describe()


def _check_size(request: Header) -> None:
    if not (2 <= request["columns"] <= MAX_COLUMNS and 2 <= request["rows"] <= MAX_ROWS):
        raise UsageError(f"A terminal has 2 to {MAX_COLUMNS} columns and 2 to {MAX_ROWS} rows.")
