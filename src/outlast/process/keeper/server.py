"""The keeper's connections and its own life: who the host is, its keys, and when to exit."""

import asyncio
import contextlib
import itertools
import os
from typing import TYPE_CHECKING

from outlast.errors import OutlastError, Refused, UsageError
from outlast.home import Home
from outlast.process.build import current_build
from outlast.process.keeper.command import Answer
from outlast.process.keeper.commands import Commands
from outlast.process.keeper.requests import CommandRequests, Handler
from outlast.process.keeper.revival import Revival
from outlast.process.keeper.terminals import Terminals
from outlast.process.peer import Peer
from outlast.process.trees import open_nursery
from outlast.process.wire import error_reply
from outlast.system import disk, transport

if TYPE_CHECKING:
    from outlast.process.wire import Header

# How long the host that started this keeper, or the one that a refresh starts, has to appear.
_HOST_EXPECTED_S = 5.0
_HOME_CHECK_S = 1.0
_HOST_BACKLOG_BYTES = 256 * 1024 * 1024
_STARTING = ("run", "start", "open_pipe", "open_terminal")


class Keeper:
    def __init__(self, home: Home) -> None:
        self.stopped = asyncio.Event()
        self._home = home
        self._lock_identity = disk.identity(home.keeper_lock)
        self._loop = asyncio.get_running_loop()
        self._build = current_build()
        self._keys: dict[str, dict[str, str]] = {}
        self._host: Peer | None = None
        self._newest_host_serial = 0
        self._serials = itertools.count(1)
        self._is_superseded = self._is_stopping = False
        self._home_check: asyncio.TimerHandle | None = None
        self._revival = Revival(home, self._keys, self._exit_if_idle)
        nursery = open_nursery(self._revival.poll)
        self.commands = Commands(home, nursery, self._exit_if_idle)
        self._terminals = Terminals(self.commands, nursery)
        self._for_anyone: dict[str, Handler] = {
            "status": self._status,
            "stop": self._stop,
            **self._terminals.handlers,
        }
        self._for_host: dict[str, Handler] = {
            "keys": self._hold_keys,
            "progressed": lambda *_: self._revival.crashes.progressed(),
            "goodbye": self._goodbye,
            "open_terminal": self._terminals.open,
            **CommandRequests(self.commands, self._tell_host).handlers,
            **self._for_anyone,
        }

    def begin(self) -> None:
        self.commands.adopt_all()
        self.commands.wrappers.make_spare()
        self._loop.call_later(_HOST_EXPECTED_S, self._miss_first_host)
        self._watch_home()

    def accept(self) -> Peer:
        return Peer(self._hear, next(self._serials))

    def _hear(self, peer: Peer, request: Header, body: bytes) -> None:
        def reply(fields: Header) -> None:
            peer.send({"n": request.get("n"), **fields})

        operation = str(request.get("op"))
        handlers = self._for_host if peer is self._host else self._for_anyone
        try:
            if self._is_stopping and operation in _STARTING:
                raise Refused("Outlast is stopping. Nothing ran.")
            if operation in handlers:
                handlers[operation](request, body, reply)
            elif operation == "wrapper":
                self.commands.greet_wrapper(peer, request)
            elif operation == "host":
                self._greet_host(peer, request, reply)
            elif operation == "attach":
                self._terminals.attach(peer, request, reply)
            else:
                raise UsageError(
                    f"The running keeper does not take {operation!r}; it may be an older version. "
                    "It is replaced once its commands and terminals have ended."
                )
        except OutlastError as error:
            reply(error_reply(error))

    def _greet_host(self, peer: Peer, hello: Header, reply: Answer) -> None:
        # Nothing that an earlier host sent is acted on from here on, however late it arrives.
        if peer.serial < self._newest_host_serial:
            peer.transport.abort()
            return
        if self._host is not None:
            self._host.transport.abort()
        self._host, self._newest_host_serial = peer, peer.serial
        peer.on_close = lambda: self._lose_host(peer)
        self._revival.host_arrived()
        self._hold_keys(hello, b"", reply)
        self._is_superseded = hello.get("build") not in (None, self._build)
        reply({"pid": os.getpid(), "keys": self._keys, "retiring": self._is_superseded})
        self._exit_if_idle()

    def _hold_keys(self, request: Header, body: bytes, reply: Answer) -> None:
        for session_id, secrets in request["keys"].items():
            if secrets is None:
                self._keys.pop(session_id, None)
            else:
                self._keys[session_id] = secrets

    def _tell_host(self, header: Header, body: bytes) -> None:
        if self._host and self._host.transport.get_write_buffer_size() < _HOST_BACKLOG_BYTES:
            self._host.send(header, body)

    def _lose_host(self, peer: Peer) -> None:
        if peer is self._host:
            self._host = None
            if not self._is_stopping:
                self._revival.begin(crashed=True)
            self._watch_home()

    def _goodbye(self, request: Header, body: bytes, reply: Answer) -> None:
        reply({})
        self._host = None
        if request.get("hand_over"):
            self._revival.begin(after_s=_HOST_EXPECTED_S, crashed=False)
        self._watch_home()
        self._exit_if_idle()

    def _miss_first_host(self) -> None:
        if not self._newest_host_serial:
            self._newest_host_serial = -1
            if self.commands.live and not self._is_stopping:
                self._revival.begin(crashed=False)
            self._exit_if_idle()

    def _watch_home(self) -> None:
        """With no host, nobody else would notice that the home has been deleted."""
        if self._home_check is not None:
            self._home_check.cancel()
        if self._host is not None:
            return
        with contextlib.suppress(OSError):
            if disk.identity(self._home.keeper_lock) == self._lock_identity:
                self._home_check = self._loop.call_later(_HOME_CHECK_S, self._watch_home)
                return
        self._stop({}, b"", lambda _: None)

    def _status(self, request: Header, body: bytes, reply: Answer) -> None:
        reply(
            {
                "pid": os.getpid(),
                "build": self._build,
                "retiring": self._is_superseded,
                "has_host": self._host is not None,
                "gave_up_on_host": self._revival.gave_up,
                "commands": [{"id": c.id, "owner": c.owner} for c in self.commands.live.values()],
            }
        )

    def _stop(self, request: Header, body: bytes, reply: Answer) -> None:
        def finish(_: Header) -> None:
            reply({})
            self.stopped.set()

        self._is_stopping = True
        self._revival.cancel()
        self.commands.end_where(lambda _: True, finish)

    def _exit_if_idle(self) -> None:
        if self.commands.live or self._revival.is_pending or not self._newest_host_serial:
            return
        if self._host is None or self._is_superseded:
            # What the host asks meanwhile goes unanswered, and is asked again of the next keeper.
            if self._host is not None:
                self._host.on_frame = lambda *_: None
            self.stopped.set()


async def keep(home: Home) -> None:
    keeper = Keeper(home)
    server = await transport.serve(transport.address(home.path, "keeper"), keeper.accept)
    keeper.begin()
    await keeper.stopped.wait()
    server.close()
    await keeper.commands.wrappers.close()
