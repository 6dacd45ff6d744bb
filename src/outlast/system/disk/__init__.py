"""Writing durably, and telling when two paths are one file."""

import sys

from outlast.system import unsupported
from outlast.system.disk import files
from outlast.system.disk.files import contains as contains
from outlast.system.disk.files import identity as identity

if sys.platform == "win32":
    from outlast.system.disk import windows as _adapter
elif sys.platform == "linux":
    from outlast.system.disk import linux as _adapter
elif sys.platform == "darwin":
    from outlast.system.disk import macos as _adapter
else:
    raise unsupported("durable files")

sync_file = _adapter.sync_file
sync_folder = _adapter.sync_folder
replace = _adapter.replace
make_private_folder = _adapter.make_private_folder
is_network_share = _adapter.is_network_share
canonical = _adapter.canonical
refuse_name = _adapter.refuse_name


def write_atomically(path: files.AnyPath, data: bytes, mode: int | None = None) -> None:
    """After a crash or a power cut the file has its old bytes or all of the new ones.

    Without a mode, an existing file keeps its own. A link at `path` is replaced, not followed.
    """
    files.write_atomically(_adapter, path, data, mode)
