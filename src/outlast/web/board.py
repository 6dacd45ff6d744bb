"""The console's line to the host, and every session's latest state. All pages share it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable
from typing import Any, Literal

from outlast.client.connection import Connection
from outlast.client.threads import AsyncConnection
from outlast.errors import HostUnavailable, HostWasStopped, OutlastError
from outlast.home import Home

Json = dict[str, Any]
Link = Literal["live", "reconnecting", "stopped"]

LOOK_AGAIN_S = 1


class Board:
    def __init__(self, home: Home, choices: dict[str, str | None]) -> None:
        self.home = home
        self.folder = os.getcwd()
        self.choices = choices  # for new sessions, from the command line and never from a page
        self.sessions: dict[str, Json] = {}  # a state is replaced, never changed
        self.link: Link = "reconnecting"
        self.trouble = ""  # why there is no host, unless a person stopped it
        self.watchers: set[Callable[[], None]] = set()
        self.live = asyncio.Event()
        self._host = AsyncConnection(home)

    async def run(self) -> None:
        while True:
            try:
                async for kind, content in self._host.follow(None, None):
                    if kind == "snapshot":
                        self.sessions = {info["id"]: info for info in content}
                    elif kind == "status":
                        self.sessions[content["id"]] = content
                    self._report("reconnecting" if kind == "reconnecting" else "live")
            except OutlastError as error:
                self.trouble = "" if isinstance(error, HostWasStopped) else str(error)
            self._host.close()
            self._report("stopped")
            await self._host_is_back()

    async def call(self, method: str, /, **params: Any) -> Any:
        return await self.ask(lambda connection: connection.call(method, **params))

    async def ask[T](self, work: Callable[[Connection], T]) -> T:
        """A request waits through a crash, but brings back no host that a person has stopped."""
        if self.link == "stopped":
            raise HostUnavailable("The host is not running. Start it, and try again.")
        return await self._host.run(work)

    async def start_host(self) -> None:
        await self._host.call("sessions.list")

    async def follow(self, session: str | None, after: int) -> AsyncGenerator[tuple[str, Any]]:
        """As `Connection.follow`, and on through a time with no host."""
        while True:
            await self.live.wait()
            try:
                async with contextlib.aclosing(self._host.follow(session, after)) as items:
                    async for kind, content in items:
                        if kind == "event":
                            after = content["seq"]
                        yield kind, content
            except HostUnavailable:
                yield "reconnecting", None
                await asyncio.sleep(LOOK_AGAIN_S)

    def name_of(self, session: str | None) -> str:
        return str(self.sessions.get(session or "", {}).get("name", ""))

    def _report(self, link: Link) -> None:
        self.link = link
        self.live.set() if link == "live" else self.live.clear()
        for watcher in self.watchers:
            watcher()

    async def _host_is_back(self) -> None:
        with contextlib.closing(AsyncConnection(self.home, start=False)) as probe:
            while True:
                await asyncio.sleep(LOOK_AGAIN_S)
                with contextlib.suppress(OutlastError):
                    if not (await probe.call("host.status"))["leaving"]:
                        return
