"""The keeper's event loop, on which a terminal's bytes do not queue with other callbacks.

A key passes through the keeper twice, and asyncio's dispatch would cost more than the relaying.
"""

import asyncio
import selectors
from collections.abc import Callable


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop: RelayLoop) -> None:
        super().__init__()
        self._loop = loop

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(timeout)
        if len(ready) != 1 or ready[0][1] != selectors.EVENT_READ:
            return ready
        if (relay := self._loop.relays.get(ready[0][0].fd)) is None:
            return ready
        try:
            relay()
        except Exception as error:  # noqa: BLE001 (as for any callback: logged, and no more)
            self._loop.call_exception_handler({"message": "A relay failed", "exception": error})
        return []


class RelayLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.relays: dict[int, Callable[[], object]] = {}
        super().__init__(_Selector(self))

    def add_relay(self, descriptor: int, relay: Callable[[], object]) -> None:
        """`add_reader`, but called at once when nothing else is ready."""
        self.relays[descriptor] = relay
        self.add_reader(descriptor, relay)

    def remove_relay(self, descriptor: int) -> None:
        self.relays.pop(descriptor, None)
        self.remove_reader(descriptor)
