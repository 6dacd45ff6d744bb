"""Gives each call a connection of its own, so that threads never share one."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from outlast.client.connection import Connection
from outlast.errors import HostUnavailable
from outlast.home import Home

MOST_IDLE_CONNECTIONS = 4


class Pool:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._is_closed = False
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._thread = threading.local()

    def call(self, method: str, /, **params: Any) -> Any:
        with self.borrow() as connection:
            return connection.call(method, **params)

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        if (pinned := getattr(self._thread, "pinned", None)) is not None:
            yield pinned
            return
        with self._lending(None) as connection:
            yield connection

    @contextmanager
    def pin(self, connection: Connection) -> Iterator[None]:
        """This thread borrows only `connection`, so that closing it ends any wait of the thread."""
        with self._lending(connection):
            self._thread.pinned = connection
            try:
                yield
            finally:
                self._thread.pinned = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disown_after_fork()
            connections, self._idle = [*self._idle, *self._lent], []
        for connection in connections:
            connection.close()

    @contextmanager
    def _lending(self, given: Connection | None) -> Iterator[Connection]:
        with self._lock:
            if self._is_closed:
                raise closed_error()
            self._disown_after_fork()
            connection = given or (self._idle.pop() if self._idle else Connection(self.home))
            self._lent.add(connection)
        is_sound = False
        try:
            yield connection
            is_sound = True
        finally:
            with self._lock:
                self._lent.discard(connection)
                has_room = len(self._idle) < MOST_IDLE_CONNECTIONS and not self._is_closed
                if given is None:
                    self._idle.append(connection) if is_sound and has_room else connection.close()

    def _disown_after_fork(self) -> None:
        if self._pid != os.getpid():  # the parent still reads from these
            self._pid, self._idle, self._lent = os.getpid(), [], set()


def closed_error() -> HostUnavailable:
    return HostUnavailable("This client was closed. Its sessions go on; make a new one.")
