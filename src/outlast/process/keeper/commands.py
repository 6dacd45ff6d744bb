"""The keeper's table of commands: those it started, and those it adopted from a dead keeper.

A command leaves the table when its tree is empty. From then on its files answer for it.
"""

import asyncio
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.faults import fault_point
from outlast.home import Home
from outlast.process import claims, spool
from outlast.process.identity import Identity, identities
from outlast.process.keeper.command import Answer, Command, answer
from outlast.process.keeper.wrappers import Wrapper, Wrappers
from outlast.process.peer import Peer
from outlast.process.trees.contract import Nursery

if TYPE_CHECKING:
    from outlast.process.wire import Header

# Longer than the wrapper's whole ladder. One that has not finished by then is paused or stuck.
_END_TIMEOUT_S = 4.5
_CHECK_S = 0.02
_MOST_SWEEPS = 100
_PRUNE_EVERY = 16


class Commands:
    def __init__(self, home: Home, nursery: Nursery, on_finished: Callable[[], None]) -> None:
        self.live: dict[str, Command] = {}
        self.wrappers = Wrappers(home, nursery, self._refuse)
        self._home = home
        self._nursery = nursery
        self._on_finished = on_finished
        self._loop = asyncio.get_running_loop()
        # Exits that a full disk kept their wrappers from writing.
        self._unrecorded: dict[str, Header] = {}
        self._outputs_kept = 0

    def adopt_all(self) -> None:
        claims.prune(self._home)
        for command_id in claims.claimed_ids(self._home):
            self._adopt(Command(command_id, None))

    def start(self, command: Command, order: Header, launch: bytes) -> None:
        """Whether it ran before is for the wrapper's claim to find out."""
        self.live[command.id] = command
        command.send({"op": "start", **order}, launch)
        fault_point("keeper.start.before")
        self.wrappers.assign(command)
        fault_point("keeper.start.after")

    def stored_status(self, command_id: str) -> Header:
        if claims.read_claim(self._home, command_id) is None:
            return {"state": "unclaimed"}
        fields = claims.read_exit(self._home, command_id) or self._unrecorded.get(command_id)
        if fields is not None:
            # A power cut, or damage, may have kept the record and not the output.
            stored = sum(spool.size(self._home, command_id, name) for name in ("out", "err"))
            fields = fields if stored >= fields.get("bytes", 0) else None
        return {"state": "lost"} if fields is None else {"state": "exited", "exit": fields}

    def end(self, command: Command, force: bool = False) -> None:
        if force or not command.is_ending:
            command.is_ending = True
            command.send({"op": "end", "force": force})
            timer = self._loop.call_later(_END_TIMEOUT_S, self._kill_wrapper, command)
            command.on_done.append(lambda _: timer.cancel())

    def end_where(self, is_chosen: Callable[[Command], bool], reply: Answer) -> None:
        """Replies when no such command is left. An adopted one must name its owner first."""
        live = list(self.live.values())
        chosen = [command for command in live if is_chosen(command)]
        for command in chosen:
            self.end(command)
        unknown = [command for command in live if command.owner is None and command not in chosen]

        def look_again(_: Header) -> None:
            self.end_where(is_chosen, reply)

        if unknown:
            unknown[0].on_known.append(look_again)
        elif chosen:
            chosen[0].on_done.append(look_again)
        else:
            reply({})

    def drop(self, command_id: str, keep_output: bool) -> None:
        if command := self.live.get(command_id):
            command.drop_keeping_output = keep_output
            return
        self._unrecorded.pop(command_id, None)
        fault_point("keeper.drop.before")
        claims.drop(self._home, command_id, keep_output)
        fault_point("keeper.drop.after")
        self._outputs_kept += keep_output
        if self._outputs_kept >= _PRUNE_EVERY:
            self._outputs_kept = 0
            claims.prune(self._home)

    def greet_wrapper(self, peer: Peer, hello: Header) -> None:
        identity = Identity(*hello["identity"])
        is_ours = Identity(*hello["keeper"]) == self.wrappers.keeper
        wrapper = Wrapper(peer, identity, is_reusable=is_ours and "id" not in hello)
        peer.on_frame = functools.partial(self._hear, wrapper)
        peer.on_close = functools.partial(self._lose, wrapper)
        for earlier in [c for c in self.live.values() if c.wrapper == identity]:
            if earlier.id != hello.get("id"):
                self._finish(earlier, self.stored_status(earlier.id))
        if "id" in hello:
            command = self.live.setdefault(hello["id"], Command(hello["id"], None))
            wrapper.command, command.owner = command, hello["owner"]
            command.attach(peer, identity)
            answer(command.status, command.on_known, command.on_started)
            if hello["exit"] is not None:
                command.exited(hello["exit"])
        self.wrappers.arrived(wrapper)

    def _hear(self, wrapper: Wrapper, peer: Peer, message: Header, body: bytes) -> None:
        command = wrapper.command
        if command is None:
            return
        operation = message.get("op")
        if operation is None:
            command.on_data(body)
        elif operation == "exit":
            fault_point("keeper.exit.before")
            if not message["recorded"]:
                self._unrecorded[command.id] = message["exit"]
            command.exited(message["exit"])
        elif operation == "started":
            answer(command.status, command.on_started)
        elif operation == "grew":
            answer(command.status, command.on_growth)
        elif operation == "members":
            answer({"members": message["members"]}, command.on_members)
        elif operation == "unclaimable":
            self.wrappers.release(wrapper)
            self._refuse(command, f"cannot write to {self._home.spools}: {message['reason']}")
        elif operation == "taken":
            self.wrappers.release(wrapper)
            command.peer = None
            self._adopt(command)
        if operation == "done" or message.get("done"):
            self.wrappers.release(wrapper)
            self._finish(command, command.status)

    def _lose(self, wrapper: Wrapper) -> None:
        self.wrappers.left(wrapper)
        if command := wrapper.command:
            command.peer, command.is_orphaned = None, True
            self._watch(command, witnessed=True)
        else:
            claims.remove_ledger(self._home, wrapper.identity)

    def _adopt(self, command: Command) -> None:
        """Takes on a command that is claimed already, if anything of it may still be running."""
        command.wrapper = claims.read_claim(self._home, command.id)
        fields = claims.read_exit(self._home, command.id)
        is_over = (
            command.wrapper is None
            or command.wrapper.boot != identities.boot()
            or (fields is not None and not fields.get("leftovers"))
            or any(each.identity == command.wrapper for each in self.wrappers.connected)
        )
        self.live[command.id] = command
        if is_over:
            self._finish(command, self.stored_status(command.id))
            return
        if fields is not None:
            command.exited(fields)
        self._watch(command, witnessed=False)

    def _watch(self, command: Command, witnessed: bool, sweeps: int = 0) -> None:
        """Waits for its wrapper to connect or to die. If it dies, ends whatever it left."""
        if command.peer is not None or self.live.get(command.id) is not command:
            return
        assert command.wrapper is not None
        if command.wrapper.is_alive():
            self._loop.call_later(_CHECK_S, self._watch, command, True)
            return
        command.is_orphaned = True
        if sweeps < _MOST_SWEEPS and self._nursery.kill_orphans(command.wrapper, witnessed):
            self._loop.call_later(_CHECK_S, self._watch, command, witnessed, sweeps + 1)
            return
        claims.remove_ledger(self._home, command.wrapper)
        self._finish(command, self.stored_status(command.id))

    def _kill_wrapper(self, command: Command) -> None:
        if command.wrapper is not None:
            command.wrapper.kill()

    def _refuse(self, command: Command, reason: str) -> None:
        message = f"The command did not start: {reason}. Nothing ran."
        self._finish(command, {"state": "unclaimed", "error": message, "kind": "StorageError"})

    def _finish(self, command: Command, status: Header) -> None:
        del self.live[command.id]
        command.finished(status)
        if command.drop_keeping_output is not None:
            self.drop(command.id, command.drop_keeping_output)
        self._on_finished()
