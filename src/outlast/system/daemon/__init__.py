"""Background processes that outlive whoever started them."""

import sys

from outlast.system import unsupported

if sys.platform == "win32":
    from outlast.system.daemon import windows as _adapter
elif sys.platform == "linux" or sys.platform == "darwin":
    from outlast.system.daemon import posix as _adapter
else:
    raise unsupported("detached processes")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.system.daemon.contract import Child as Child
    from outlast.system.daemon.contract import Daemons

    _conforms: Daemons = _adapter

launch = _adapter.launch
read_capsule = _adapter.read_capsule
is_tied_to_parent = _adapter.is_tied_to_parent
on_stop_signal = _adapter.on_stop_signal
