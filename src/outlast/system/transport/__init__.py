"""Connections between this user's processes on this machine."""

import sys

from outlast.system import unsupported

if sys.platform == "win32":
    from outlast.system.transport import windows as _adapter
elif sys.platform == "linux" or sys.platform == "darwin":
    from outlast.system.transport import posix as _adapter
else:
    raise unsupported("local transport")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.system.transport.contract import Server as Server
    from outlast.system.transport.contract import Stream as Stream
    from outlast.system.transport.contract import Transport

    _conforms: Transport = _adapter

runtime_folder = _adapter.runtime_folder
address = _adapter.address
connect = _adapter.connect
serve = _adapter.serve
open = _adapter.open
