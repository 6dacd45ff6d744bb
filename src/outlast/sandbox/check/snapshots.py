"""A few snapshot folders per workspace, reused and brought up to date. One in use never changes.

Each check has a scratch folder, named by its launch, for its writes. A link in it names the
snapshot, so the next host knows which ones the checks that it adopts are using.
"""

import asyncio
import collections
import contextlib
import itertools
import os
import time
from typing import TYPE_CHECKING, NamedTuple

from outlast.home import Home
from outlast.sandbox.check.listing import Listing
from outlast.sandbox.check.slot import Slot
from outlast.sandbox.places import remove_tree, short_name

if TYPE_CHECKING:
    from outlast.process.link import KeeperLink
    from outlast.workspace.store import Store

_KEPT_IDLE = 3
_KEPT_FOR_S = 7 * 24 * 3600
_SHELVES_IN_MEMORY = 4  # each has an inotify instance, of which a user gets 128


class Snapshot(NamedTuple):
    folder: str
    live: list[str]  # absolute paths to lay in from the live disk
    scratch: str


class Snapshots:
    def __init__(self, home: Home, keeper: KeeperLink) -> None:
        self._top, self._scratch = home.join("snapshots"), home.join("scratch")
        self._keeper = keeper
        self._turns = collections.defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._shelves: dict[str, _Shelf] = {}  # those at rest, the latest used last
        self._taken: set[str] = set()  # launches of this host
        self._removals: dict[str, asyncio.Future[None]] = {}

    def is_warm(self, root: str) -> bool:
        """Otherwise the next snapshot may take seconds."""
        return root in self._shelves

    async def take(
        self, launch_id: str, store: Store, root: str, tree: str, keys: list[bytes]
    ) -> Snapshot:
        self._taken.add(launch_id)
        if earlier := self._removals.get(launch_id):  # of an attempt that never started
            await earlier

        def fill(shelf: _Shelf, in_use: set[str]) -> Snapshot:
            slot = shelf.provide(store, tree, keys, in_use)
            os.makedirs(scratch := os.path.join(self._scratch, launch_id, "writes"))
            os.symlink(slot.folder, os.path.join(self._scratch, launch_id, "snapshot"))
            return Snapshot(slot.tree, [f"{root}/{path}" for path in sorted(slot.mounted)], scratch)

        async with self._turns[root]:
            in_use = await self._in_use()
            shelf = self._shelves.pop(root, None) or _Shelf(self._top, root)
            try:
                snapshot = await asyncio.to_thread(fill, shelf, in_use)
            except Exception:
                shelf.listing.close()
                raise
            self._shelves[root] = shelf
            while len(self._shelves) > _SHELVES_IN_MEMORY:
                self._shelves.pop(next(iter(self._shelves))).listing.close()
            return snapshot

    def give_back(self, launch_id: str) -> None:
        """Once none of its processes is left. Its writes are deleted in the background."""
        self._taken.discard(launch_id)
        folder = os.path.join(self._scratch, launch_id)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, "snapshot"))
        if launch_id not in self._removals:
            removal = asyncio.get_running_loop().run_in_executor(None, remove_tree, folder)
            self._removals[launch_id] = removal
            removal.add_done_callback(lambda _: self._removals.pop(launch_id))

    async def _in_use(self) -> set[str]:
        slots = set()
        for launch_id in set(_names_in(self._scratch)) - self._removals.keys():
            if (
                launch_id in self._taken
                or await self._keeper.examine(launch_id) == "running"
                or await self._keeper.members(launch_id)
            ):
                with contextlib.suppress(FileNotFoundError):
                    slots.add(os.readlink(os.path.join(self._scratch, launch_id, "snapshot")))
            elif launch_id not in self._taken:
                self.give_back(launch_id)
        return slots


class _Shelf:
    """One workspace's snapshots. It blocks."""

    def __init__(self, top: str, root: str) -> None:
        self._top, self._root, self._folder = top, root, os.path.join(top, short_name(root))
        self.listing = Listing(root)
        self._slots: dict[str, Slot] = {}

    def provide(self, store: Store, tree: str, keys: list[bytes], in_use: set[str]) -> Slot:
        wanted = self.listing.list(store, tree)
        os.makedirs(self._folder, exist_ok=True)
        os.utime(self._folder)
        if not self._slots:
            self._remove_old_shelves(in_use)
        folders = sorted(os.path.join(self._folder, name) for name in _names_in(self._folder))
        for folder in [each for each in folders if each not in in_use][_KEPT_IDLE:]:
            self._slots.pop(folder, None)
            remove_tree(folder)
        for slot in map(self._slot, in_use.intersection(folders)):
            if slot.holds(wanted):
                return slot
        numbered = (os.path.join(self._folder, str(number)) for number in itertools.count())
        slot = self._slot(next(folder for folder in numbered if folder not in in_use))
        if not slot.holds(wanted):
            slot.update(wanted, store, keys)
        slot.contents = wanted  # equal already; now they share their memory too
        return slot

    def _slot(self, folder: str) -> Slot:
        if folder not in self._slots:
            self._slots[folder] = Slot(folder, self._root)
        return self._slots[folder]

    def _remove_old_shelves(self, in_use: set[str]) -> None:
        for other in (os.path.join(self._top, name) for name in _names_in(self._top)):
            with contextlib.suppress(OSError):
                unused = not any(slot.startswith(other) for slot in in_use)
                if unused and os.stat(other).st_mtime < time.time() - _KEPT_FOR_S:
                    remove_tree(other)


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []
