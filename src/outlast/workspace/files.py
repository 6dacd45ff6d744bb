"""Looking at one file and publishing one, beneath a root, with no link followed on the way."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from outlast.errors import DiskTrouble
from outlast.faults import fault_point
from outlast.system import disk
from outlast.system.beneath import open_folder
from outlast.workspace.versions import (
    ABSENT,
    FILE_LIMIT_BYTES,
    is_link,
    join,
    make_version,
    permissions,
    split,
)

if TYPE_CHECKING:
    from outlast.system.beneath import Folder

# Writers take turns, so one name will do, and the next write clears away what a crash left.
TEMPORARY_NAME = ".outlast-writing.tmp"
_SAME_TIME_S = 2  # the coarsest file systems' tick


def status_of(folder: Folder, name: str) -> os.stat_result | None:
    try:
        return folder.stat(name)
    except FileNotFoundError:
        return None


def open_regular(folder: Folder, name: str) -> BinaryIO:
    descriptor = folder.open(name, os.O_RDONLY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", name)
    return open(descriptor, "rb", buffering=0)


def look(
    folder: Folder, name: str, status: os.stat_result | None, secrets: Sequence[bytes] = ()
) -> tuple[str, bytes | None]:
    """A name's version as it is on disk, with its bytes if they can be had."""
    if status is None:
        return ABSENT, b""
    rough = f"{status.st_size}-{status.st_mtime_ns}"
    try:
        if stat.S_ISLNK(status.st_mode):
            data = os.fsencode(folder.read_link(name))
        elif not stat.S_ISREG(status.st_mode):
            return "special:", None
        elif status.st_size > FILE_LIMIT_BYTES:
            return f"large:{rough}", None
        else:
            with open_regular(folder, name) as file:
                data = file.read(status.st_size + 1)
                if len(data) != status.st_size:  # it is changing, and will be looked at again
                    data += file.read(FILE_LIMIT_BYTES)
    except FileNotFoundError:
        return ABSENT, b""
    except OSError:
        return f"unreadable:{rough}", None
    return make_version(status.st_mode, data, secrets), data


def look_at(root: str, path: str, secrets: Sequence[bytes] = ()) -> tuple[str, bytes | None]:
    above, name = split(path)
    try:
        with open_folder(root, above) as folder:
            return look(folder, name, status_of(folder, name), secrets)
    except FileNotFoundError:
        return ABSENT, b""
    except OSError:
        return "unreadable:", None


def publish(root: str, path: str, version: str, data: bytes) -> None:
    """Make the path hold this version, in one durable step."""
    above, name = split(path)
    with open_folder(root, above, create=version != ABSENT) as folder:
        if version == ABSENT:
            fault_point("workspace.remove.before")
            folder.remove(name)
            fault_point("workspace.remove.unsynced")
            folder.sync()
            fault_point("workspace.remove.after")
            return
        if name.endswith(".py"):
            _drop_fresh_bytecode(root, path, status_of(folder, name))
        with _replacing(folder, name):
            if is_link(version):
                folder.make_link(os.fsdecode(data), TEMPORARY_NAME)
                return
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(folder.open(TEMPORARY_NAME, flags, 0o600), "wb") as file:
                folder.copy_attributes(file.fileno(), name)  # first, for they may keep others out
                file.write(data)
                file.flush()
                folder.set_mode(file.fileno(), permissions(version))
                disk.sync_file(file.fileno())


def _drop_fresh_bytecode(root: str, path: str, old: os.stat_result | None) -> None:
    """Python tells versions apart by size and whole second, and agents edit faster than that."""
    if old is None or time.time() - old.st_mtime > _SAME_TIME_S:
        return
    above, name = split(path)
    cache = join(above, "__pycache__")
    with suppress(OSError), open_folder(root, cache) as folder:
        for cached in os.listdir(os.path.join(root, cache)):
            if cached.startswith(name.removesuffix("py")) and cached.endswith(".pyc"):
                folder.remove(cached)


def relink(root: str, path: str, source: str) -> None:
    """Publishing gives a file a new identity. This brings one of its other hard links along."""
    above, name = split(path)
    with (
        open_folder(root, split(source)[0]) as source_folder,
        open_folder(root, above) as folder,
        _replacing(folder, name),
    ):
        folder.link(TEMPORARY_NAME, source_folder, split(source)[1])


def make_durable(root: str, path: str) -> None:
    """For a change that was made, but whose folder may not have been synced since."""
    try:
        with open_folder(root, split(path)[0]) as folder:
            folder.sync()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EIO):
            raise DiskTrouble(f"Cannot sync the folder of {path}: {error.strerror}.") from error


def remove_emptied_folders(root: str, path: str, is_wanted: Callable[[str], bool]) -> None:
    with suppress(OSError):
        while (path := split(path)[0]) and not is_wanted(path):
            with open_folder(root, split(path)[0]) as folder:
                folder.remove_folder(split(path)[1])


def discard_temporary(folder: Folder) -> None:
    with suppress(FileNotFoundError):
        folder.remove(TEMPORARY_NAME)


@contextmanager
def _replacing(folder: Folder, name: str) -> Iterator[None]:
    discard_temporary(folder)
    try:
        yield
        fault_point("workspace.publish.before")
        folder.replace(TEMPORARY_NAME, name)
    finally:
        discard_temporary(folder)
    fault_point("workspace.publish.unsynced")
    folder.sync()
    fault_point("workspace.publish.after")
