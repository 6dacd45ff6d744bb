"""A workspace belongs to one host at a time, even across homes.

The locks lie outside every home, in folders that mirror the workspaces' paths, so that the locks
of overlapping workspaces are those above and below one's own.
"""

import hashlib
import os
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from outlast.errors import Conflict, Refused
from outlast.home import Home
from outlast.system import disk, locks, transport
from outlast.workspace.projects import read_small

if TYPE_CHECKING:
    from outlast.system.locks import Lock


def _lineage(root: str) -> list[str]:
    folders = [os.path.join(transport.runtime_folder(), "workspaces")]
    for name in filter(None, root.split(os.sep)):
        digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:8]
        folders.append(os.path.join(folders[-1], digest))
    return folders


def own(home: Home, root: str, owned: Container[str]) -> Lock:
    """`owned` holds the workspaces that this host has already."""
    *above, folder = _lineage(root)
    try:
        disk.make_private_folder(transport.runtime_folder())
        os.makedirs(folder, exist_ok=True)
        lock = locks.acquire(os.path.join(folder, "lock"))
        if lock is None:
            raise _taken(root, folder)
        with open(os.path.join(folder, "holder"), "wb") as file:
            file.write(os.fsencode(f"{root}\0{home.path}"))
    except OSError as error:
        raise Refused(f"Cannot lock the workspace {root} in {folder}: {error.strerror}.") from error
    for other in (*above, *_below(folder)):
        if locks.probe(os.path.join(other, "lock")) == "held" and _holder(other)[0] not in owned:
            lock.release()
            raise _taken(root, other)
    return lock


def _below(folder: str) -> Iterator[str]:
    return (path for path, _, names in os.walk(folder) if path != folder and "lock" in names)


def _holder(folder: str) -> tuple[str, str]:
    root, _, home = read_small(folder, "holder").partition("\0")
    return root, home


def _taken(root: str, folder: str) -> Conflict:
    theirs, home = _holder(folder)
    place = root if theirs in (root, "") else f"{root} overlaps {theirs}, which"
    return Conflict(
        f"The workspace {place} is in use by the host of another home, {home}. Set OUTLAST_HOME "
        "to that home, and either work through it or run `outlast host stop`."
    )
