"""The blocking client, for programs that run an event loop. Each wait gets a thread."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

from outlast.client.connection import Connection
from outlast.home import Home

MOST_UNREAD_ITEMS = 1_000
MOST_IDLE_CONNECTIONS = 4


class AsyncConnection:
    """Any number of tasks may use it at once. Cancelling one ends its wait, not its request."""

    def __init__(self, home: Home | None = None, *, start: bool = True) -> None:
        self.home = home or Home()
        self._start = start
        self._idle: list[Connection] = []

    async def call(self, method: str, /, **params: Any) -> Any:
        return await self.run(lambda connection: connection.call(method, **params))

    async def run[T](self, work: Callable[[Connection], T]) -> T:
        """For the client's blocking helpers, which take a connection."""
        async with contextlib.aclosing(self.stream(lambda each: iter([work(each)]))) as results:
            (result,) = [item async for item in results]
        return result

    def follow(
        self, session: str | None, after: int | None, *, env: dict[str, str] | None = None
    ) -> AsyncGenerator[tuple[str, Any]]:
        return self.stream(lambda connection: connection.follow(session, after, env=env))

    async def stream[T](self, produce: Callable[[Connection], Iterator[T]]) -> AsyncGenerator[T]:
        connection = self._idle.pop() if self._idle else Connection(self.home, start=self._start)
        loop = asyncio.get_running_loop()
        queue = asyncio.Queue[tuple[bool, Any]]()
        room = threading.Semaphore(MOST_UNREAD_ITEMS)
        abandoned = False

        def pump() -> None:
            ending = None
            try:
                for item in produce(connection):
                    room.acquire()
                    if abandoned:
                        return
                    loop.call_soon_threadsafe(queue.put_nowait, (True, item))
            except Exception as error:  # noqa: BLE001 - raised again in the task that waits
                ending = error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(queue.put_nowait, (False, ending))

        threading.Thread(target=pump, daemon=True).start()
        reusable = False
        try:
            while (entry := await queue.get())[0]:
                room.release()
                yield entry[1]
            if entry[1] is not None:
                raise entry[1]
            reusable = len(self._idle) < MOST_IDLE_CONNECTIONS
        finally:
            abandoned = True
            room.release()
            self._idle.append(connection) if reusable else connection.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
