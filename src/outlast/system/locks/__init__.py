"""Locks that a process holds until it lets go or dies."""

import sys

from outlast.system import unsupported

if sys.platform == "win32":
    from outlast.system.locks import windows as _adapter
elif sys.platform == "linux" or sys.platform == "darwin":
    from outlast.system.locks import posix as _adapter
else:
    raise unsupported("file locks")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.system.locks.contract import Lock as Lock
    from outlast.system.locks.contract import Locks

    _conforms: Locks = _adapter

acquire = _adapter.acquire
probe = _adapter.probe
