"""A host's life: it opens the home, wakes its sessions, and leaves in one of four ways."""

import asyncio
import contextlib
import gc
import json
import logging
import os
import sys
import time
from typing import Literal, NoReturn

from outlast import __version__
from outlast.agent import calls, control, folders, loop
from outlast.agent.runtime import Runtime
from outlast.agent.session import Session
from outlast.agent.status import is_live
from outlast.config import Config, load_config
from outlast.errors import OutlastError, Refused, UsageError
from outlast.home import Home
from outlast.host.feed import Feed
from outlast.host.server import Peer, Requests
from outlast.journal.events import Event, HostStarted, HostStopped
from outlast.system import daemon, disk, locks, transport
from outlast.system.locks.contract import Lock

Leaving = Literal["stop", "refresh", "signal", "idle"]

TIDY_EVERY_S = 15
# How long each way out waits for model replies and file writes that are under way.
DRAIN_S: dict[Leaving, float] = {"stop": 2, "refresh": 60, "signal": 2, "idle": 0}
WIND_UP_S = 10

log = logging.getLogger(__name__)


class Host(Runtime):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.started = time.time()
        self.peers: set[Peer] = set()
        self.requests = Requests(self)
        self.feed = Feed(self.journal, self.sessions)
        self.awake = False
        self.leaving: asyncio.Future[Leaving] = asyncio.get_running_loop().create_future()
        self.journal.on_commit = self._committed
        self.journal.on_trouble = self._show_trouble

    def show(self, session: Session, kind: str, text: str, call: str | None) -> None:
        self.feed.show(session, kind, text, call)

    def status_changed(self, session_id: str) -> None:
        self.feed.status_changed(session_id)

    def is_watched(self, session_id: str) -> bool:
        return self.feed.is_watched(session_id)

    async def run(self) -> None:
        self.receive_secrets(json.loads(daemon.read_capsule() or b"{}"))
        self.sessions.open()
        for root in {info.workspace for info in self.sessions.all()}:
            folders.check_apart(self.home, root)
        server = await transport.serve(transport.address(self.home.path, "host"), self._accept)
        daemon.on_stop_signal(asyncio.get_running_loop(), lambda: self.leave("signal"))
        # A host started only to be read from resumes nothing. One that a keeper wants back does.
        if locks.probe(self.home.keeper_lock) != "free":
            self.wake()
        tidying = asyncio.create_task(self._tidy())
        how = await self.leaving
        tidying.cancel()
        await self._wind_down(how)
        server.close()
        for peer in list(self.peers):
            peer.close(stopped=how == "stop")
        await asyncio.sleep(0)

    def wake(self) -> None:
        if self.awake:
            return
        self.awake = self.running = True
        with contextlib.suppress(OSError):  # whatever needs the keeper tries again, and says why
            self.keeper.start_keeper()
        last: list[Event] = self.journal.read(
            session="", types=[HostStarted, HostStopped], limit=1, newest_first=True
        )
        crashed = any(isinstance(event, HostStarted) for event in last)
        self.journal.append("", HostStarted(os.getpid(), __version__, crashed))
        spent = []
        if crashed:
            from outlast.agent.leftovers import spent_claims

            spent = spent_claims(self)
        self._rejoining = asyncio.create_task(self._rejoin(spent))
        for session in self.sessions.loaded():
            with contextlib.suppress(OutlastError):  # the call itself will meet it, and report it
                calls.reclaim_calls(session)
        for session in self.sessions.loaded():
            loop.supervise(session)
            self.status_changed(session.id)

    def leave(self, how: Leaving) -> None:
        if not self.leaving.done():
            log.info("Leaving: %s", how)
            self.leaving.set_result(how)

    async def _rejoin(self, spent: list[str]) -> None:
        await self.sandboxes.resume()
        await self.keeper.connect()
        for claim in spent:
            self.keeper.drop(claim, keep_output=True)  # the result may name the file

    def _accept(self) -> Peer:
        return Peer(self)

    def _committed(self, sessions: list[str]) -> None:
        self.feed.committed(sessions)
        if any(sessions):  # more than the host's own start
            self.keeper.progressed()

    def _show_trouble(self) -> None:
        for session in self.sessions.loaded():
            self.status_changed(session.id)

    async def _tidy(self) -> None:
        try:
            idle_exit_s = load_config(self.home, None).host.idle_exit_s
        except UsageError:  # each request that needs the file says what is wrong with it
            idle_exit_s = Config().host.idle_exit_s
        busy_at = time.monotonic()
        while True:
            await asyncio.sleep(min(TIDY_EVERY_S, idle_exit_s))
            await self.sessions.unload_idle()
            working = self.awake and any(is_live(each.state) for each in self.sessions.loaded())
            quiet = not (self.requests.take_activity() or working or self.peers)
            if not quiet:
                busy_at = time.monotonic()
            if not os.path.exists(self.home.host_lock):
                self.leave("stop")
            elif time.monotonic() - busy_at >= idle_exit_s or (quiet and not self.awake):
                self.leave("idle")

    async def _wind_down(self, how: Leaving) -> None:
        if how == "stop" and self.awake:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(control.halt_all(self.sessions.loaded()), WIND_UP_S)
            await self.sessions.unload_idle(0)
        self.running = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S[how] or None):
                await self.requests.finish()
                while not self.at_boundary.is_set():
                    await self.at_boundary.wait()
        # From here on it is as if it were killed: nothing that is cut off records anything.
        for session in self.sessions.loaded():
            for task in session.tasks.values():
                task.cancel()
        await self.workspaces.close()
        if not self.awake:
            return
        self.journal.append("", HostStopped(how))
        with contextlib.suppress(OutlastError):
            await self.journal.commit(patient=False)
        if how == "refresh":
            await self.keeper.hand_over()
        else:
            if how != "signal":
                await self.sandboxes.close()
            await self.keeper.close(stop_keeper=how != "signal")


def serve(home: Home, lock: Lock) -> NoReturn:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(process)d %(message)s")
    logging.raiseExceptions = False  # the log shares the home's disk, which may be full

    async def run() -> NoReturn:
        try:
            if disk.is_network_share(home.path):
                raise Refused(
                    f"The home {home.path} is on a network share, where locks and SQLite cannot "
                    "be trusted. Set OUTLAST_HOME to a folder on a local disk."
                )
            host = Host(home)
            gc.freeze()
            gc.enable()
            await host.run()
            host.journal.close()
        except OutlastError as error:
            with contextlib.suppress(OSError):
                print(error, file=sys.stderr, flush=True)
            os._exit(1)
        lock.release()
        os._exit(0)  # a thread that is scanning a workspace must not hold the exit up

    asyncio.run(run())
