"""What the host may ask about commands. Asking again, of this keeper or the next, is safe."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.process.keeper.command import Answer, Command
from outlast.process.keeper.commands import Commands

if TYPE_CHECKING:
    from outlast.process.wire import Header

Handler = Callable[["Header", bytes, Answer], None]

MAX_LINE_BYTES = 64 * 1024 * 1024


class CommandRequests:
    def __init__(self, commands: Commands, tell_host: Callable[[Header, bytes], None]) -> None:
        self._commands = commands
        self._tell_host = tell_host
        self.handlers: dict[str, Handler] = {
            "run": self._run,
            "start": self._start,
            "open_pipe": self._open_pipe,
            "pipe_input": self._pipe_input,
            "examine": self._about(self._examine),
            "wait": self._about(self._wait),
            "wait_tree": self._about(lambda command, _, reply: command.on_done.append(reply)),
            "wait_output": self._about(self._wait_output),
            "members": self._about(self._members),
            "end": self._about(self._end),
            "end_owner": self._end_owner,
            "drop": self._drop,
        }

    def _about(self, handler: Callable[[Command, Header, Answer], None]) -> Handler:
        """Once a command's tree is empty, every question about it has the same answer."""

        def handle(request: Header, body: bytes, reply: Answer) -> None:
            if command := self._commands.live.get(request["id"]):
                handler(command, request, reply)
            else:
                reply(self._commands.stored_status(request["id"]))

        return handle

    def _run(self, request: Header, launch: bytes, reply: Answer) -> None:
        if command := self._commands.live.get(request["id"]):
            self._wait(command, request, reply)
            return
        command = Command(request["id"], request["owner"])
        command.on_exit.append(reply)
        self._commands.start(command, {}, launch)

    def _start(self, request: Header, launch: bytes, reply: Answer) -> None:
        if command := self._commands.live.get(request["id"]):
            self._examine(command, request, reply)
            return
        command = Command(request["id"], request["owner"])
        command.on_started.append(reply)
        self._commands.start(command, {"announce": True}, launch)

    def _open_pipe(self, request: Header, launch: bytes, reply: Answer) -> None:
        command_id = request["id"]
        if command := self._commands.live.get(command_id):
            if command.is_piped and not command.is_ending and command.exit is None:
                reply({"state": "running"})
            else:  # on its way out: the id is free once it has gone
                command.on_done.append(lambda _: reply({"state": "unclaimed"}))
                self._commands.end(command)
            return
        if not launch:
            reply({"state": "lost"})
            return
        # A server is no call: starting it again after it has exited is what the caller wants.
        self._commands.drop(command_id, keep_output=False)
        command = Command(command_id, request["owner"])
        command.is_piped = True
        command.on_data = self._line_relay(command)
        command.on_started.append(reply)
        self._commands.start(command, {"announce": True, "piped": True}, launch)

    def _line_relay(self, command: Command) -> Callable[[bytes], None]:
        """Only whole lines go to the host, so that a new host never begins in the middle of one."""
        unfinished = bytearray()

        def relay(data: bytes) -> None:
            lines, newline, rest = data.rpartition(b"\n")
            if newline:
                self._tell_host({"op": "lines", "id": command.id}, bytes(unfinished) + lines)
                unfinished.clear()
            unfinished.extend(rest)
            if len(unfinished) > MAX_LINE_BYTES:
                command.on_data = lambda data: None
                self._commands.end(command)

        return relay

    def _pipe_input(self, request: Header, data: bytes, reply: Answer) -> None:
        command = self._commands.live.get(request["id"])
        if command is not None and command.is_piped:
            command.send({"op": "input"}, data)

    def _examine(self, command: Command, request: Header, reply: Answer) -> None:
        if command.is_orphaned:
            command.on_done.append(reply)
        else:
            reply(command.status)

    def _wait(self, command: Command, request: Header, reply: Answer) -> None:
        if command.exit is None:
            command.on_exit.append(reply)
        else:
            reply(command.status)

    def _wait_output(self, command: Command, request: Header, reply: Answer) -> None:
        command.on_growth.append(reply)
        command.send({"op": "watch", "from": request["from"]})

    def _members(self, command: Command, request: Header, reply: Answer) -> None:
        command.on_members.append(reply)
        command.send({"op": "members"})

    def _end(self, command: Command, request: Header, reply: Answer) -> None:
        command.on_done.append(reply)
        self._commands.end(command, request.get("force", False))

    def _end_owner(self, request: Header, body: bytes, reply: Answer) -> None:
        self._commands.end_where(lambda command: command.owner == request["owner"], reply)

    def _drop(self, request: Header, body: bytes, reply: Answer) -> None:
        for command_id, keep_output in request["ids"].items():
            self._commands.drop(command_id, keep_output)
