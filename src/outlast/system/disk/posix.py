"""What Linux and macOS share."""

import errno
import os
import sys

from outlast.system.disk.files import AnyPath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

assert sys.platform != "win32"


def sync_folder_with(sync: Callable[[int], None], path: AnyPath) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a file system that cannot sync folders
            raise
    finally:
        os.close(descriptor)


def replace(source: AnyPath, target: AnyPath) -> None:
    os.replace(source, target)


def remove(path: AnyPath) -> None:
    os.remove(path)


def make_private_folder(path: AnyPath) -> None:
    os.makedirs(path, 0o700, exist_ok=True)
    status = os.stat(path)
    # In a shared place such as /tmp, another user may have made the name first, or a link.
    if {status.st_uid, os.lstat(path).st_uid} != {os.geteuid()}:
        raise PermissionError(errno.EACCES, "It belongs to another user", os.fspath(path))
    if status.st_mode & 0o077:
        os.chmod(path, 0o700)


def any_length(path: AnyPath) -> str:
    return os.fspath(path)


def refuse_name(path: str) -> str | None:
    return "a file name cannot hold a NUL character" if "\0" in path else None
