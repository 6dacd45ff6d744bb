"""A few snapshot folders per workspace, reused and brought up to date. One in use never changes.

Each check has a scratch folder, named by its launch, for its writes. A link in it names the
snapshot, so the next host knows which ones the checks that it adopts are using.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import itertools
import marshal
import os
import time
from typing import TYPE_CHECKING, NamedTuple

from outlast.faults import fault_point
from outlast.home import Home
from outlast.sandbox.check import contents
from outlast.sandbox.places import remove_tree, short_name

if TYPE_CHECKING:
    from outlast.process.link import KeeperLink
    from outlast.workspace.store import Store

_KEPT_IDLE = 3
_KEPT_FOR_S = 7 * 24 * 3600


class Snapshot(NamedTuple):
    folder: str
    live: list[str]  # absolute paths to lay in from the live disk
    scratch: str


class _Manifest(NamedTuple):
    boot: str  # nothing here is synced, so after a restart none of it is trusted
    contents: contents.Contents
    withheld: list[str]


class Snapshots:
    def __init__(self, home: Home, keeper: KeeperLink) -> None:
        self._top, self._scratch = home.join("snapshots"), home.join("scratch")
        self._keeper = keeper
        self._turns = collections.defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._taken: set[str] = set()  # launches of this host
        self._removals: set[asyncio.Future[None]] = set()

    async def take(
        self, launch_id: str, store: Store, root: str, tree: str, keys: list[bytes]
    ) -> Snapshot:
        self._taken.add(launch_id)
        wanted = await asyncio.to_thread(contents.list_contents, store, root, tree)

        def fill(in_use: set[str]) -> Snapshot:
            slot, manifest = self._choose(root, wanted, in_use)
            if manifest.contents != wanted or not manifest.boot:
                manifest = _update(slot, manifest, wanted, store, root, keys)
            os.makedirs(scratch := os.path.join(self._scratch, launch_id, "writes"))
            os.symlink(slot, os.path.join(self._scratch, launch_id, "snapshot"))
            mounted = (contents.LIVE_FOLDER, contents.LIVE_FILE)
            live = [path for path, (kind, _) in wanted.items() if kind in mounted]
            paths = [os.path.join(root, path) for path in live + manifest.withheld]
            return Snapshot(os.path.join(slot, "tree"), paths, scratch)

        async with self._turns[root]:
            return await asyncio.to_thread(fill, await self._in_use())

    def give_back(self, launch_id: str) -> None:
        """Once none of its processes is left. Its writes are deleted in the background."""
        self._taken.discard(launch_id)
        folder = os.path.join(self._scratch, launch_id)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, "snapshot"))
        removal = asyncio.get_running_loop().run_in_executor(None, remove_tree, folder)
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)

    async def _in_use(self) -> set[str]:
        slots = set()
        for launch_id in _names_in(self._scratch):
            if (
                launch_id in self._taken
                or await self._keeper.examine(launch_id) == "running"
                or await self._keeper.members(launch_id)
            ):
                with contextlib.suppress(FileNotFoundError):
                    slots.add(os.readlink(os.path.join(self._scratch, launch_id, "snapshot")))
            elif not self._removals:
                self.give_back(launch_id)
        return slots

    def _choose(
        self, root: str, wanted: contents.Contents, in_use: set[str]
    ) -> tuple[str, _Manifest]:
        os.makedirs(shelf := os.path.join(self._top, short_name(root)), exist_ok=True)
        os.utime(shelf)
        for other in (os.path.join(self._top, name) for name in _names_in(self._top)):
            with contextlib.suppress(OSError):
                unused = not any(slot.startswith(other) for slot in in_use)
                if unused and os.stat(other).st_mtime < time.time() - _KEPT_FOR_S:
                    remove_tree(other)
        slots = sorted(os.path.join(shelf, name) for name in _names_in(shelf))
        for slot in [slot for slot in slots if slot not in in_use][_KEPT_IDLE:]:
            remove_tree(slot)
        for slot in in_use.intersection(slots):
            if (manifest := _load(slot)).boot and manifest.contents == wanted:
                return slot, manifest
        numbered = (os.path.join(shelf, str(number)) for number in itertools.count())
        slot = next(slot for slot in numbered if slot not in in_use)
        return slot, _load(slot)


def _update(
    slot: str,
    old: _Manifest,
    wanted: contents.Contents,
    store: Store,
    root: str,
    keys: list[bytes],
) -> _Manifest:
    tree, record = os.path.join(slot, "tree"), os.path.join(slot, "manifest")
    if old.boot:
        os.unlink(record)  # so that a folder left half done is made afresh
    else:
        remove_tree(slot)
        os.makedirs(tree)
    fault_point("check.snapshot.before")
    withheld = contents.update(tree, old.contents, wanted, store, root, keys)
    withheld += [path for path in old.withheld if wanted.get(path) == old.contents[path]]
    manifest = _Manifest(_boot(), wanted, withheld)
    with open(record, "wb") as file:
        file.write(marshal.dumps(tuple(manifest)))  # unlike JSON, it keeps any file name
    fault_point("check.snapshot.after")
    return manifest


def _load(slot: str) -> _Manifest:
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        with open(os.path.join(slot, "manifest"), "rb") as file:
            manifest = _Manifest(*marshal.loads(file.read()))
        if manifest.boot == _boot():
            return manifest
    return _Manifest("", {}, [])


def _boot() -> str:
    with open("/proc/sys/kernel/random/boot_id", encoding="utf-8") as file:
        return file.read()


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []
