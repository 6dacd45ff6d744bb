"""The shell that runs a model's commands."""

import sys

from outlast.system import unsupported

if sys.platform == "win32":
    from outlast.process.shells import windows as _adapter
elif sys.platform == "linux" or sys.platform == "darwin":
    from outlast.process.shells import posix as _adapter
else:
    raise unsupported("shells")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.process.shells.contract import Shell as Shell
    from outlast.process.shells.contract import Shells

    _conforms: Shells = _adapter

choose_shell = _adapter.choose_shell
