"""The host's connection to the keeper, kept up through the keeper's deaths."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.environment import split_environment
from outlast.errors import HostUnavailable
from outlast.faults import fault_point
from outlast.home import Home
from outlast.process.build import current_build
from outlast.process.crash_loop import CrashLoop
from outlast.process.peer import Peer
from outlast.process.wire import frame, raise_if_error
from outlast.system import daemon, disk, locks, transport

if TYPE_CHECKING:
    from outlast.process.wire import Header

Keys = dict[str, dict[str, str]]


class Channel:
    """A request that has no answer yet is sent again to each new keeper."""

    def __init__(
        self,
        home: Home,
        on_keys: Callable[[Keys], object],
        on_event: Callable[[Header, bytes], None],
        on_break: Callable[[], None],
    ) -> None:
        self.pid: int | None = None
        # None is a key that was let go of while there was no keeper to tell.
        self.keys: dict[str, dict[str, str] | None] = {}
        self._home = home
        self._on_keys = on_keys
        self._on_event = on_event
        self._on_break = on_break
        self._build = current_build()
        self._numbers = itertools.count(1)
        self._pending: dict[int, tuple[bytes, asyncio.Future[Header]]] = {}
        self._peer: Peer | None = None
        self._child: daemon.Child | None = None
        self._crashes = CrashLoop()
        self._task: asyncio.Task[None] | None = None
        self._is_retiring = self._is_leaving = False

    @property
    def is_in_use(self) -> bool:
        return self._task is not None or self._child is not None

    def launch_if_absent(self) -> None:
        if self._child is not None and self._child.poll() is None:
            return
        if locks.probe(self._home.keeper_lock) == "free":
            disk.make_private_folder(self._home.path)
            self._crashes.born()
            fault_point("keeper.launch.before")
            self._child = daemon.launch(
                "outlast.process.keeper",
                [self._home.path],
                log_path=self._home.keeper_log,
                env=split_environment(os.environ)[0],
            )
            fault_point("keeper.launch.after")

    async def ask(self, request: Header, body: bytes = b"") -> Header:
        loop = asyncio.get_running_loop()
        number = next(self._numbers)
        data, future = frame({**request, "n": number}, body), loop.create_future()
        self._pending[number] = (data, future)
        try:
            if self._peer is not None:
                self._peer.write(data)
            elif self._is_leaving and (self._task is None or self._task.done()):
                raise HostUnavailable("The host is stopping.")
            elif self._task is None or self._task.done():
                self._task = loop.create_task(self._stay_connected())
            return raise_if_error(await future)
        finally:
            del self._pending[number]

    def tell(self, request: Header, body: bytes = b"") -> bool:
        """For what needs no answer. Returns False if there is no keeper to hear it now."""
        if self._peer is not None:
            self._peer.send(request, body)
        return self._peer is not None

    async def leave(self, request: Header, timeout_s: float, awaits_exit: bool) -> None:
        """Sends a last request, and starts no keeper after that."""
        try:
            with contextlib.suppress(TimeoutError, HostUnavailable):
                async with asyncio.timeout(timeout_s):
                    if self._task is None and not self._is_leaving:
                        self._task = asyncio.create_task(self._stay_connected())
                    await self.ask(request)
                    self._is_leaving = True
                    while awaits_exit and self._is_keeper_there():
                        await asyncio.sleep(0.002)
        finally:
            self._is_leaving = True
            if self._task is not None:
                self._task.cancel()
            if self._peer is not None:
                self._peer.transport.close()
            self._peer = self.pid = None
            for _, future in self._pending.values():
                future.cancel()

    def _is_keeper_there(self) -> bool:
        is_child_alive = self._child is not None and self._child.poll() is None
        return is_child_alive or locks.probe(self._home.keeper_lock) == "held"

    async def _stay_connected(self) -> None:
        try:
            while not self._is_leaving:
                await self._serve(await self._connect())
                await self._mourn()
        except (HostUnavailable, OSError) as error:
            self._crashes.progressed()  # the next request starts afresh
            for _, future in self._pending.values():
                if not future.done():
                    future.set_exception(HostUnavailable(f"The keeper cannot run: {error}"))

    async def _connect(self) -> Peer:
        address = transport.address(self._home.path, "keeper")
        pause_s = 0.002
        while True:
            with contextlib.suppress(OSError):
                return (await transport.open(address, lambda: Peer(self._hear)))[1]
            if self._child is not None and self._child.poll() is not None:
                await self._mourn()
            self.launch_if_absent()
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.1, 0.25)

    async def _serve(self, peer: Peer) -> None:
        closed = asyncio.Event()
        peer.on_close = closed.set
        if peer.transport.is_closing():
            return
        self._crashes.born()
        # One that this host has started is as new as any that it could start in its place.
        is_own = self._child is not None and self._child.poll() is None
        build = None if is_own else self._build
        peer.send({"op": "host", "n": 0, "build": build, "keys": self.keys})
        for data, _ in self._pending.values():
            peer.write(data)
        self._peer = peer
        await closed.wait()
        self._peer = self.pid = None
        self._on_break()

    async def _mourn(self) -> None:
        for _ in range(100):  # its exit code follows the end of its connection
            if self._child is None or self._child.poll() is not None:
                break
            await asyncio.sleep(0.002)
        code = None if self._child is None else self._child.poll()
        if not self._is_retiring:
            self._crashes.died(code)
        self._child, self._is_retiring = None, False
        if self._crashes.is_hopeless:
            raise HostUnavailable(f"it keeps dying. The cause is in {self._home.keeper_log}.")
        await asyncio.sleep(self._crashes.delay_s)

    def _hear(self, peer: Peer, message: Header, body: bytes) -> None:
        number = message.get("n")
        if number == 0:
            self._greeted(message)
        elif number is None:
            self._on_event(message, body)
        elif (pending := self._pending.get(number)) and not pending[1].done():
            pending[1].set_result(message)
            if "exit" in message:
                self._crashes.progressed()

    def _greeted(self, message: Header) -> None:
        self.pid, self._is_retiring = message["pid"], message.get("retiring", False)
        inherited = {name: keys for name, keys in message["keys"].items() if name not in self.keys}
        self.keys = {name: keys for name, keys in self.keys.items() if keys is not None} | inherited
        if inherited:
            self._on_keys(inherited)
