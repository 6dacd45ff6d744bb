"""The host's side of the keeper. Every call waits through a keeper's death and restart."""

import asyncio
import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from outlast.errors import HostUnavailable, Refused
from outlast.home import Home
from outlast.process.channel import Channel, Keys
from outlast.process.records import Exit, Launch, Member, State

if TYPE_CHECKING:
    from outlast.process.wire import Header

MAX_STDIN_BYTES = 256 * 1024 * 1024

_START_ATTEMPTS = 5
_DROP_AFTER_S = 0.03
_PROGRESS_EVERY_S = 0.5
_GOODBYE_TIMEOUT_S = 5.0
_STOP_TIMEOUT_S = 15.0


@dataclasses.dataclass
class Pipe:
    """Lines to and from a process that the keeper holds. Those it writes to no host are dropped."""

    id: str
    on_line: Callable[[bytes], object]
    on_close: Callable[[], object]
    _channel: Channel

    def send(self, line: bytes) -> None:
        """The line arrives whole or not at all. A newline is added if it has none."""
        self._channel.tell({"op": "pipe_input", "id": self.id}, line.removesuffix(b"\n") + b"\n")


class KeeperLink:
    def __init__(self, home: Home, on_keys: Callable[[Keys], object]) -> None:
        self._channel = Channel(home, on_keys, self._hear, self._break_pipes)
        self._pipes: dict[str, Pipe] = {}
        self._opening: dict[str, Pipe] = {}
        self._watching: dict[str, asyncio.Future[None]] = {}
        self._drops: dict[str, bool] = {}
        self._drop_timer: asyncio.TimerHandle | None = None
        self._progress_told_at = -_PROGRESS_EVERY_S

    @property
    def pid(self) -> int | None:
        return self._channel.pid

    def start_keeper(self) -> None:
        """Launches a keeper if there is none, without waiting for it. It needs no event loop."""
        self._channel.launch_if_absent()

    async def connect(self) -> None:
        """On return, `on_keys` has been given whatever keys the keeper held."""
        await self._channel.ask({"op": "status"})

    def hold_keys(self, session_id: str, secrets: Mapping[str, str] | None) -> None:
        keys = None if secrets is None else dict(secrets)
        self._channel.keys[session_id] = keys
        self._channel.tell({"op": "keys", "keys": {session_id: keys}})

    def progressed(self) -> None:
        """Says that this host has got something done, so is in no crash loop. Call it freely."""
        now = time.monotonic()
        if now - self._progress_told_at >= _PROGRESS_EVERY_S and self._channel.tell(
            {"op": "progressed"}
        ):
            self._progress_told_at = now

    async def close(self, stop_keeper: bool) -> None:
        """No host is started in this one's place. `stop_keeper` ends every tree and the keeper."""
        self._send_drops()
        if stop_keeper:
            await self._channel.leave({"op": "stop"}, _STOP_TIMEOUT_S, awaits_exit=True)
        elif self._channel.is_in_use:
            await self._channel.leave({"op": "goodbye"}, _GOODBYE_TIMEOUT_S, awaits_exit=False)

    async def hand_over(self) -> None:
        """Closes for a refresh. If no new host comes within seconds, the keeper starts one."""
        self._send_drops()
        request = {"op": "goodbye", "hand_over": True}
        await self._channel.leave(request, _GOODBYE_TIMEOUT_S, awaits_exit=False)

    async def start(self, launch: Launch) -> None:
        """Starts it unless its id was ever claimed. StorageError if no claim can be written."""
        await self._launch("start", launch)

    async def run(self, launch: Launch) -> Exit | None:
        """`start` and `wait` in one round trip."""
        return _exit_of(await self._launch("run", launch))

    async def examine(self, command_id: str) -> State:
        state: State = (await self._about("examine", command_id))["state"]
        return state

    async def wait(self, command_id: str) -> Exit | None:
        """None if it is lost: claimed, with no exit record and no process."""
        return _exit_of(await self._about("wait", command_id))

    async def wait_tree(self, command_id: str) -> None:
        await self._about("wait_tree", command_id)

    async def wait_output(self, command_id: str, seen_bytes: int) -> State:
        """Returns when its streams hold over `seen_bytes` in all, it exits, or its tree ends."""
        request = {"op": "wait_output", "id": command_id, "from": seen_bytes}
        state: State = (await self._channel.ask(request))["state"]
        return state

    async def members(self, command_id: str) -> list[Member]:
        found = (await self._about("members", command_id)).get("members", [])
        return [Member(each["pid"], each["started"], each["command"]) for each in found]

    async def end(self, command_id: str, force: bool = False) -> None:
        """Climbs the stop ladder, or with `force` kills. Returns when the whole tree is gone."""
        await self._channel.ask({"op": "end", "id": command_id, "force": force})

    async def end_owner(self, owner: str) -> None:
        await self._channel.ask({"op": "end_owner", "owner": owner})

    def drop(self, command_id: str, keep_output: bool = False) -> None:
        """Deletes its files, once its tree is empty. The id is then "unclaimed" again, so call this
        only when its result is durable elsewhere. Kept outputs go, oldest first, past a bound."""
        self._drops[command_id] = keep_output
        if self._drop_timer is None:
            loop = asyncio.get_running_loop()
            self._drop_timer = loop.call_later(_DROP_AFTER_S, self._send_drops)

    async def open_pipe(
        self, launch: Launch, on_line: Callable[[bytes], object], on_close: Callable[[], object]
    ) -> Pipe:
        """Attaches to the process with this id, starting it if it is not running.

        Lines come without their newline. Its stderr is spooled as the stream "err". `on_close` is
        called once, when it has exited or failed to start, or the keeper has died.
        """
        pipe = self._opening[launch.id] = Pipe(launch.id, on_line, on_close, self._channel)
        self._drops.pop(launch.id, None)
        try:
            await self._launch("open_pipe", dataclasses.replace(launch, split_stderr=True))
        finally:
            self._opening.pop(launch.id, None)
        return self._opened(pipe)

    async def attach_pipe(
        self, command_id: str, on_line: Callable[[bytes], object], on_close: Callable[[], object]
    ) -> Pipe | None:
        reply = await self._about("open_pipe", command_id)
        if reply["state"] != "running":
            return None
        return self._opened(Pipe(command_id, on_line, on_close, self._channel))

    async def open_terminal(
        self, launch: Launch, columns: int, rows: int, command: str
    ) -> Exit | None:
        """`start`, on a terminal. Lists show `command`. Returns its exit if it is over."""
        about = {"columns": columns, "rows": rows, "command": command, "cwd": launch.cwd}
        return _exit_of(await self._launch("open_terminal", launch, redact=launch.redact, **about))

    async def ask_terminal(self, operation: str, **fields: Any) -> Header:
        """One of the operations of `keeper.terminals`."""
        return await self._channel.ask({"op": operation, **fields})

    async def _about(self, operation: str, command_id: str) -> Header:
        return await self._channel.ask({"op": operation, "id": command_id})

    async def _launch(self, operation: str, launch: Launch, **fields: Any) -> Header:
        if len(launch.stdin or b"") > MAX_STDIN_BYTES:
            raise Refused(f"The input is over {MAX_STDIN_BYTES >> 20} MB. Pass it in a file.")
        request = {"op": operation, "id": launch.id, "owner": launch.owner, **fields}
        body = launch.encode()
        for _ in range(_START_ATTEMPTS):  # a wrapper may die before it has claimed the command
            reply = await self._channel.ask(request, body)
            if reply["state"] != "unclaimed":
                return reply
        raise HostUnavailable("The keeper's wrappers keep dying. Nothing ran. See keeper.log.")

    def _opened(self, pipe: Pipe) -> Pipe:
        self._pipes[pipe.id] = pipe
        # Asked, not announced, so that an end that came before this point is not missed.
        watching = asyncio.ensure_future(self.wait_tree(pipe.id))
        watching.add_done_callback(lambda _: self._close_pipe(pipe))
        self._watching[pipe.id] = watching
        return pipe

    def _close_pipe(self, pipe: Pipe) -> None:
        if self._pipes.get(pipe.id) is pipe:
            del self._pipes[pipe.id]
            watching = self._watching.pop(pipe.id)
            # A cancelled watch means that this host is leaving; the process lives on.
            if not watching.cancelled():
                watching.cancel()
                pipe.on_close()

    def _hear(self, event: Header, body: bytes) -> None:
        pipe = self._opening.get(event.get("id", "")) or self._pipes.get(event.get("id", ""))
        if pipe is not None and event.get("op") == "lines":
            for line in body.split(b"\n"):
                pipe.on_line(line)

    def _break_pipes(self) -> None:
        for pipe in list(self._pipes.values()):
            self._close_pipe(pipe)

    def _send_drops(self) -> None:
        if self._drop_timer is not None:
            self._drop_timer.cancel()
        self._drop_timer = None
        if self._drops and self._channel.tell({"op": "drop", "ids": self._drops}):
            self._drops = {}


def _exit_of(reply: Header) -> Exit | None:
    return Exit.from_fields(reply["exit"]) if "exit" in reply else None
