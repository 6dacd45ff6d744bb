"""Wrappers made ahead of need, and kept for the next command."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from outlast.home import Home
from outlast.process.identity import Identity, own_identity
from outlast.process.keeper.command import Command
from outlast.process.peer import Peer
from outlast.process.trees.contract import Nursery

# Its claims are links to one file, and NTFS allows 1,023.
_MOST_COMMANDS = 1000
# A command that takes longer than this is worth a spare; a quicker one frees its own wrapper.
_SPARE_AFTER_S = 0.05
_SURPLUS_STAYS_S = 3.0
_ARRIVAL_TIMEOUT_S = 2.0
_GIVE_UP_AFTER_TIMEOUTS = 30
# More forks at once than this would only hold up the wrappers that are about to be free.
_MOST_STARTING = 4


@dataclass(eq=False)
class Wrapper:
    peer: Peer
    identity: Identity
    is_reusable: bool
    command: Command | None = None
    commands_run: int = 0


class Wrappers:
    def __init__(
        self, home: Home, nursery: Nursery, on_failure: Callable[[Command, str], None]
    ) -> None:
        self.keeper = own_identity()
        self.connected: set[Wrapper] = set()
        self._home = home
        self._nursery = nursery
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._idle: list[Wrapper] = []
        self._queue: deque[Command] = deque()
        self._starting = 0
        self._timeouts = 0
        self._all_busy_since = 0.0
        self._closed = False
        self._timers: dict[Callable[[], None], asyncio.TimerHandle] = {}

    def assign(self, command: Command) -> None:
        self._queue.append(command)
        self._dispatch()

    def arrived(self, wrapper: Wrapper) -> None:
        self.connected.add(wrapper)
        if wrapper.is_reusable:
            self._starting, self._timeouts = max(self._starting - 1, 0), 0
            if timer := self._timers.pop(self._give_up_waiting, None):
                timer.cancel()
        if wrapper.command is None:
            self.release(wrapper)

    def release(self, wrapper: Wrapper) -> None:
        wrapper.command = None
        if wrapper.is_reusable and wrapper.commands_run < _MOST_COMMANDS and not self._closed:
            self._idle.append(wrapper)
        else:
            wrapper.peer.transport.close()
        self._dispatch()

    def left(self, wrapper: Wrapper) -> None:
        self.connected.discard(wrapper)
        if wrapper in self._idle:
            self._idle.remove(wrapper)

    async def close(self) -> None:
        """Lets the idle wrappers go, and gives them a moment to do so."""
        self._closed = True
        leaving = [wrapper.identity for wrapper in self._idle]
        while self._idle:
            self._idle.pop().peer.transport.close()
        for _ in range(500):
            await asyncio.sleep(0.002)
            if not any(identity.is_alive() for identity in leaving):
                break

    def make_spare(self) -> None:
        if not self._idle and not self._starting and not self._closed:
            self._start()

    def _make_spare_if_still_busy(self) -> None:
        left_s = self._all_busy_since + _SPARE_AFTER_S - self._loop.time()
        if left_s > 0 and not self._idle:
            self._later(left_s, self._make_spare_if_still_busy)
        else:
            self.make_spare()

    def _dispatch(self) -> None:
        while self._queue and self._idle:
            wrapper = self._idle.pop()
            wrapper.command = self._queue.popleft()
            wrapper.commands_run += 1
            wrapper.command.attach(wrapper.peer, wrapper.identity)
        while self._starting < min(len(self._queue), _MOST_STARTING):
            self._start()
        if self._starting:
            self._later(_ARRIVAL_TIMEOUT_S, self._give_up_waiting)
        if not self._idle:
            self._all_busy_since = self._loop.time()
            self._later(_SPARE_AFTER_S, self._make_spare_if_still_busy)
        elif len(self._idle) > 1:
            self._later(_SURPLUS_STAYS_S, self._trim)

    def _start(self) -> None:
        try:
            self._nursery.start_wrapper(self._home, self.keeper)
        except OSError as error:
            self._fail_queue(f"cannot start a process: {error.strerror}")
        else:
            self._starting += 1

    def _give_up_waiting(self) -> None:
        """Those that were starting have died, or the machine is very slow: try one more."""
        self._timeouts += 1
        self._starting = min(self._starting, len(self._queue), _MOST_STARTING) - 1
        self._starting = max(self._starting, 0)
        if self._timeouts >= _GIVE_UP_AFTER_TIMEOUTS:
            self._timeouts = self._starting = 0
            self._fail_queue(f"its wrapper did not start; see {self._home.keeper_log}")
        elif self._queue or self._starting:
            self._dispatch()

    def _fail_queue(self, reason: str) -> None:
        while self._queue:
            self._on_failure(self._queue.popleft(), reason)

    def _trim(self) -> None:
        while len(self._idle) > 1:
            self._idle.pop(0).peer.transport.close()

    def _later(self, delay_s: float, action: Callable[[], None]) -> None:
        def fire() -> None:
            del self._timers[action]
            action()

        if action not in self._timers:
            self._timers[action] = self._loop.call_later(delay_s, fire)
