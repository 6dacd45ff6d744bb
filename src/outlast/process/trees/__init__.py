"""Whole-tree ownership. The contracts are in `contract`; this selects the platform's adapter."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.process.trees.contract import Nursery, Tree

if TYPE_CHECKING:
    import asyncio

if sys.platform == "linux":
    from outlast.process.trees.linux import LinuxNursery as _Nursery
    from outlast.process.trees.linux import LinuxTree as _Tree
elif sys.platform == "darwin":
    from outlast.process.trees.macos import MacNursery as _Nursery
    from outlast.process.trees.macos import MacTree as _Tree
elif sys.platform == "win32":
    from outlast.process.trees.windows import WindowsNursery as _Nursery
    from outlast.process.trees.windows import WindowsTree as _Tree
else:
    raise ImportError(f"Outlast cannot own process trees on {sys.platform}")


def open_tree() -> Tree:
    """Makes this process a wrapper. Call it once, on the main thread."""
    return _Tree()


def new_keeper_loop() -> asyncio.AbstractEventLoop:
    """The loop on which a nursery must be opened."""
    if sys.platform == "win32":
        from asyncio import ProactorEventLoop as Loop
    else:
        from outlast.process.trees.posix_loop import RelayLoop as Loop
    return Loop()


def open_nursery(before_reaping: Callable[[], object]) -> Nursery:
    return _Nursery(before_reaping)
