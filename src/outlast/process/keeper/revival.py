"""Restarting a host that died without saying goodbye."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import Callable

from outlast.faults import fault_point
from outlast.home import Home
from outlast.process.crash_loop import CrashLoop
from outlast.system import daemon, locks


class Revival:
    def __init__(
        self, home: Home, keys: dict[str, dict[str, str]], on_give_up: Callable[[], None]
    ) -> None:
        self.crashes = CrashLoop()
        self.gave_up = False
        self._home = home
        self._keys = keys
        self._on_give_up = on_give_up
        self._child: daemon.Child | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def is_pending(self) -> bool:
        return self._task is not None

    def poll(self) -> int | None:
        """The exit code of the last host that was started here, if it has one."""
        return None if self._child is None else self._child.poll()

    def begin(self, *, after_s: float = 0.0, crashed: bool) -> None:
        self.cancel()
        self._task = asyncio.create_task(self._revive(after_s, crashed))

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()
        self._task = None

    def host_arrived(self) -> None:
        self.cancel()
        self.gave_up = False
        self.crashes.born()

    async def _revive(self, after_s: float, crashed: bool) -> None:
        await asyncio.sleep(after_s)
        while True:
            await self._until_no_host()
            if crashed:
                self.crashes.died(self.poll())
            if self.crashes.is_hopeless:
                break
            if self.crashes.delay_s:
                await asyncio.sleep(self.crashes.delay_s)
                await self._until_no_host()
            self._launch()
            crashed = True
        self._log(
            "The host keeps dying without making progress, so it is not being restarted again. "
            "Commands carry on. The cause is above; `outlast host start` tries again."
        )
        self.gave_up, self._task = True, None
        self.crashes.progressed()
        self._on_give_up()

    async def _until_no_host(self) -> None:
        """A dying host holds its lock a moment longer than its connection."""
        pause_s = 0.001
        while True:
            is_starting = self._child is not None and self._child.poll() is None
            if not is_starting and locks.probe(self._home.host_lock) == "free":
                return
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.3, 0.05 if is_starting else 0.25)

    def _launch(self) -> None:
        self.crashes.born()
        self._child = None
        if not os.path.exists(self._home.keeper_lock):
            return  # the home was deleted, and a host would make it again
        fault_point("keeper.revive.before")
        try:
            self._child = daemon.launch(
                "outlast.host",
                [self._home.path],
                log_path=self._home.host_log,
                env=os.environ,
                capsule=json.dumps(self._keys).encode("ascii"),
            )
        except OSError as error:
            self._log(f"Cannot start a host: {error}")
        fault_point("keeper.revive.after")

    def _log(self, text: str) -> None:
        with contextlib.suppress(OSError), open(self._home.host_log, "a", encoding="utf-8") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} keeper: {text}\n")
