"""Knowing where to look for changes."""

import sys
from typing import TYPE_CHECKING

from outlast.system import unsupported

if sys.platform == "linux":
    from outlast.workspace.watch.inotify import Watcher as Watcher
elif sys.platform == "darwin" or sys.platform == "win32":
    from outlast.workspace.watch.scan import Watcher as Watcher
else:
    raise unsupported("change detection")

if TYPE_CHECKING:
    from outlast.workspace.watch import contract

    _conforms: type[contract.Watcher] = Watcher
