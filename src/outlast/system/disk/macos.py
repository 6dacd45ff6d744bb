import errno
import os
import sys

from outlast.system.disk import posix
from outlast.system.disk.files import AnyPath, nearest_existing

assert sys.platform == "darwin"

_MAXPATHLEN = 1024
_O_EVTONLY = 0x8000  # opens without reading, so a cloud file is not downloaded

replace = posix.replace
remove = posix.remove
make_private_folder = posix.make_private_folder
any_length = posix.any_length
refuse_name = posix.refuse_name


def sync_file(descriptor: int) -> None:
    """Plain fsync leaves the bytes in the drive's cache."""
    import fcntl

    try:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
            raise
        os.fsync(descriptor)  # all that this file system offers


def sync_folder(path: AnyPath) -> None:
    posix.sync_folder_with(sync_file, path)


def canonical(path: AnyPath) -> str:
    """`realpath` keeps the case and Unicode form that it was given; the kernel knows the stored."""
    real = os.path.realpath(path)
    existing = nearest_existing(real)
    try:
        stored = _stored_spelling(existing)
    except OSError:  # a socket, or a name that may not be opened
        folder, name = os.path.split(real)
        return os.path.join(canonical(folder), name) if name else real
    return os.path.normpath(os.path.join(stored, os.path.relpath(real, existing)))


def _stored_spelling(path: str) -> str:
    import fcntl

    status = os.stat(path)
    if status.st_nlink > 1 and not os.path.isdir(path):
        return _stored_link_spelling(path)
    descriptor = os.open(path, _O_EVTONLY | os.O_NONBLOCK)
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MAXPATHLEN))
    finally:
        os.close(descriptor)
    return os.fsdecode(answer.partition(b"\0")[0])


def _stored_link_spelling(path: str) -> str:
    """F_GETPATH may answer with any of a file's hard links, so look in the folder instead."""
    import unicodedata

    def fold(name: str) -> str:
        return unicodedata.normalize("NFD", name).casefold()

    folder, given = os.path.split(path)
    names = os.listdir(folder)
    if given not in names:
        given = next((name for name in names if fold(name) == fold(given)), given)
    return os.path.join(_stored_spelling(folder), given)


def is_network_share(path: AnyPath) -> bool:
    import psutil

    mount = nearest_existing(path)
    while not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    return any(
        partition.mountpoint == mount and "local" not in partition.opts.split(",")
        for partition in psutil.disk_partitions(all=True)
    )
