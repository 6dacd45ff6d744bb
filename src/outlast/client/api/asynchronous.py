"""The same API for asyncio. Each method is its blocking twin, with that twin's signature.

Cancelling a task ends its wait, and nothing that it asked for.
"""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping
from contextlib import aclosing
from typing import Any, Concatenate, Self

from outlast.client.api.client import Client
from outlast.client.api.pool import Pool
from outlast.client.api.results import Live
from outlast.client.api.session import Path, Session
from outlast.client.api.terminal import Terminal
from outlast.client.connection import Connection
from outlast.client.threads import AsyncConnection
from outlast.journal.events import Event


class _Twin:
    def __init__(self, blocking: object, pool: Pool, threads: AsyncConnection) -> None:
        self._blocking, self._pool, self._threads = blocking, pool, threads

    def __repr__(self) -> str:
        return f"<Async{repr(self._blocking)[1:]}"


class _Handle(_Twin):
    def __init__(self, blocking: Session | Terminal, maker: _Twin) -> None:
        super().__init__(blocking, maker._pool, maker._threads)
        self.id = blocking.id


def _awaited[**P, T](
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[_Twin, P], Coroutine[Any, Any, T]]:
    return _awaited_as(method, lambda result, _: result)


def _awaited_as[**P, T, U](
    method: Callable[Concatenate[Any, P], T], convert: Callable[[T, _Twin], U]
) -> Callable[Concatenate[_Twin, P], Coroutine[Any, Any, U]]:
    @functools.wraps(method)
    async def twin(self: _Twin, /, *args: P.args, **kwargs: P.kwargs) -> U:
        def work(connection: Connection) -> T:
            with self._pool.pin(connection):
                return method(self._blocking, *args, **kwargs)

        return convert(await self._threads.run(work), self)

    return twin


def _streamed[**P, T](
    method: Callable[Concatenate[Any, P], Iterator[T]],
) -> Callable[Concatenate[_Twin, P], AsyncGenerator[T]]:
    @functools.wraps(method)
    def twin(self: _Twin, /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T]:
        def produce(connection: Connection) -> Iterator[T]:
            with self._pool.pin(connection):
                yield from method(self._blocking, *args, **kwargs)

        return self._threads.stream(produce)

    return twin


def _session(blocking: Session, maker: _Twin) -> AsyncSession:
    return AsyncSession(blocking, maker)


class AsyncSession(_Handle):
    def __init__(self, blocking: Session, maker: _Twin) -> None:
        super().__init__(blocking, maker)
        self.name = blocking.name

    info = _awaited(Session.info)
    history = _streamed(Session.history)
    _events = _streamed(Session.events)
    send = _awaited(Session.send)
    wait = _awaited(Session.wait)
    approve = _awaited(Session.approve)
    deny = _awaited(Session.deny)
    resolve = _awaited(Session.resolve)
    interrupt = _awaited(Session.interrupt)
    suspend = _awaited(Session.suspend)
    stop = _awaited(Session.stop)
    archive = _awaited(Session.archive)
    resume = _awaited(Session.resume)
    fork = _awaited_as(Session.fork, _session)
    diff = _awaited(Session.diff)
    patch = _awaited(Session.patch)
    undo = _awaited(Session.undo)
    commit = _awaited(Session.commit)
    merge = _awaited(Session.merge)

    async def events(
        self, after: int = 0, *, forever: bool = False
    ) -> AsyncGenerator[Event | Live]:
        """As `Session.events`."""
        while True:
            async with aclosing(self._events(after, forever=forever)) as items:
                async for item in items:
                    after = item.seq if isinstance(item, Event) else after
                    yield item
            # The thread reads ahead, so it may have stopped before the caller's loop acted.
            async with aclosing(self.history(after)) as later:
                if await anext(later, None) is None:
                    return


class AsyncTerminal(_Handle):
    send = _awaited(Terminal.send)
    read = _awaited(Terminal.read)
    wait_for = _awaited(Terminal.wait_for)
    resize = _awaited(Terminal.resize)
    kill = _awaited(Terminal.kill)


class AsyncClient(_Twin):
    """`Client`, for asyncio. Tasks may share it."""

    def __init__(
        self, folder: Path = ".", *, home: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        client = Client(folder, home=home, env=env)
        super().__init__(client, client._pool, AsyncConnection(client._pool.home))
        self.folder = client.folder

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End this client's waits, in every task. Sessions, commands and terminals go on."""
        self._pool.close()
        self._threads.close()

    start = _awaited_as(Client.start, _session)
    session = _awaited_as(Client.session, _session)
    sessions = _awaited(Client.sessions)
    exec = _awaited(Client.exec)
    open_terminal = _awaited_as(Client.open_terminal, AsyncTerminal)
    terminal = _awaited_as(Client.terminal, AsyncTerminal)
    terminals = _awaited(Client.terminals)
