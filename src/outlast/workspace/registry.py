"""The workspaces that a host has open."""

import asyncio
import os
import time
from typing import TYPE_CHECKING

from outlast.faults import fault_point
from outlast.home import Home
from outlast.system import disk
from outlast.workspace import ownership
from outlast.workspace.lease import Leases, overlap
from outlast.workspace.people import People
from outlast.workspace.workspace import Workspace

if TYPE_CHECKING:
    from outlast.agent.sessions import Sessions
    from outlast.journal.store import Journal
    from outlast.system.locks import Lock

# Each open one takes five descriptors, and Linux gives a user 128 inotify instances in all.
KEPT_OPEN = 16
UNUSED_AFTER_S = 5


class Workspaces:
    def __init__(self, home: Home, journal: Journal, sessions: Sessions) -> None:
        self.home = home
        self.people = People(home, journal, sessions)
        self.leases = Leases()
        self._open: dict[str, Workspace] = {}
        self._locks: dict[str, Lock] = {}

    def open(self, root: str) -> Workspace:
        """Quick. Raises Conflict if the host of another home has the folder."""
        if root not in self._open:
            self._close_unused()
            self._locks[root] = ownership.own(self.home, root, self._open)
            self._open[root] = Workspace(self, root)
        workspace = self._open[root]
        workspace.used = time.monotonic()
        return workspace

    def roots(self) -> list[str]:
        return list(self._open)

    def get(self, root: str) -> Workspace | None:
        return self._open.get(root)

    def overlapping(self, root: str) -> list[Workspace]:
        return [workspace for workspace in self._open.values() if overlap(workspace.root, root)]

    async def relink(self, old_root: str, new_root: str) -> None:
        """The folder has moved: its history goes with it, unless the new place has its own."""
        from outlast.workspace.store import store_folder

        old, new = (store_folder(self.home, root) for root in (old_root, new_root))
        if os.path.isdir(old):
            await self.forget(old_root)
            await self.forget(new_root)
            if os.path.isdir(new) and not await asyncio.to_thread(_has_history, new):
                os.rename(new, f"{new}-{os.urandom(4).hex()}")  # left for `prune`
            if not os.path.exists(new):
                fault_point("workspace.relink.before")
                os.rename(old, new)
                fault_point("workspace.relink.after")
        if os.path.isdir(new):  # also where a host that was killed did the renaming
            disk.sync_folder(self.home.objects)

    async def forget(self, root: str) -> None:
        if workspace := self._open.pop(root, None):
            self._locks.pop(root).release()
            await workspace.finish()
            workspace.close()

    async def close(self) -> None:
        for root in list(self._open):
            await self.forget(root)

    def _close_unused(self) -> None:
        if len(self._open) < KEPT_OPEN:
            return
        sessions = self.people.sessions.loaded()
        busy = {each.root for each in sessions if each.mid_turn or each.state.running}
        before = time.monotonic() - UNUSED_AFTER_S
        for root, workspace in list(self._open.items()):
            unused = root not in busy and workspace.used < before and not self.leases.holders(root)
            if unused and workspace.idle:
                self._open.pop(root).close()
                self._locks.pop(root).release()


def _has_history(folder: str) -> bool:
    from outlast.workspace.store import Store

    store = Store(folder)
    try:
        return bool(store.query("SELECT 1 FROM revisions WHERE session != '' LIMIT 1"))
    finally:
        store.close()
