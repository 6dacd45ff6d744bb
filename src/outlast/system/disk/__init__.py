"""Writing durably, and telling when two paths are one file."""

import sys

from outlast.system import unsupported
from outlast.system.disk import files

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
remove = _adapter.remove
is_network_share = _adapter.is_network_share
canonical = _adapter.canonical
any_length = _adapter.any_length
refuse_name = _adapter.refuse_name


def make_private_folder(path: files.AnyPath) -> None:
    """The folders that it creates survive a power cut."""
    files.make_private_folder(_adapter, path)


def write_atomically(path: files.AnyPath, data: bytes, mode: int | None = None) -> None:
    """After a crash or a power cut the file has its old bytes or all of the new ones.

    Without a mode, an existing file keeps its own. A link at `path` is replaced, not followed.
    """
    files.write_atomically(_adapter, any_length(path), data, mode)


def identity(path: files.AnyPath) -> str:
    """Equal for two spellings of one existing file or folder, and kept through a rename."""
    return files.identity(any_length(path))


def contains(folder: files.AnyPath, path: files.AnyPath) -> bool:
    """Whether the path is the folder or lies beneath it. Neither has to exist."""
    return files.contains(any_length(folder), any_length(path))
