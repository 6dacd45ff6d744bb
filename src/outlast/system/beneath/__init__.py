"""Reaching a file beneath a root, even while a command swaps links into the path."""

import sys

from outlast.system import unsupported

if sys.platform == "win32":
    from outlast.system.beneath import windows as _adapter
elif sys.platform == "linux" or sys.platform == "darwin":
    from outlast.system.beneath import posix as _adapter
else:
    raise unsupported("confined file access")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.system.beneath.contract import Beneath
    from outlast.system.beneath.contract import Folder as Folder

    _conforms: Beneath = _adapter

open_folder = _adapter.open_folder
