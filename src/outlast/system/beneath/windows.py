# ruff: noqa: E402
"""Each folder on the way is held open without FILE_SHARE_DELETE, so its path cannot change."""

import contextlib
import ctypes
import errno
import os
import stat
import sys
from collections.abc import Iterator

assert sys.platform == "win32"

from outlast.system.beneath.names import components
from outlast.system.disk import windows as disk
from outlast.system.disk.windows_names import refuse_name, shorten
from outlast.system.win32 import api, attributes
from outlast.system.win32.handles import open_file
from outlast.system.win32.structures import FILE_ATTRIBUTE_TAG_INFO

# Sharing is only enforced against a handle with some access to the data. This one reads nothing.
_FILE_TRAVERSE = 0x20
_FILE_READ_DATA = 0x01
_WITHOUT_FOLLOWING = 0x02200000  # FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT
_FILE_ATTRIBUTE_TAG_INFO = 9
# Set in the tags of links and junctions, but not in those of cloud or deduplicated files.
_NAME_SURROGATE = 0x20000000


@contextlib.contextmanager
def _pinned(path: str, access: int) -> Iterator[bool]:
    """Keeps the name from being replaced, and yields whether it is a folder."""
    sharing = api.FILE_SHARE_READ | api.FILE_SHARE_WRITE
    access |= api.FILE_READ_ATTRIBUTES
    with open_file(path, access, sharing, api.OPEN_EXISTING, _WITHOUT_FOLLOWING) as handle:
        info = FILE_ATTRIBUTE_TAG_INFO()
        api.GetFileInformationByHandleEx(
            handle, _FILE_ATTRIBUTE_TAG_INFO, ctypes.byref(info), ctypes.sizeof(info)
        )
        redirects = info.FileAttributes & stat.FILE_ATTRIBUTE_REPARSE_POINT
        if redirects and info.ReparseTag & _NAME_SURROGATE:
            raise OSError(errno.ELOOP, "It is a link or a junction", shorten(path))
        yield bool(info.FileAttributes & stat.FILE_ATTRIBUTE_DIRECTORY)


class PinnedFolder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._opened: dict[int, str] = {}

    def path_of(self, name: str) -> str:
        if reason := refuse_name(".\\" + name):
            raise OSError(errno.EINVAL, reason, name)
        return os.path.join(self._path, name)

    def open(self, name: str, flags: int, mode: int = 0o666) -> int:
        path = self.path_of(name)
        with contextlib.ExitStack() as pins:
            with contextlib.suppress(FileNotFoundError):
                if pins.enter_context(_pinned(path, _FILE_READ_DATA)):
                    raise IsADirectoryError(errno.EISDIR, "Is a directory", shorten(path))
            descriptor = os.open(path, flags | os.O_BINARY, mode)
        self._opened[descriptor] = path
        return descriptor

    def stat(self, name: str) -> os.stat_result:
        return os.lstat(self.path_of(name))

    def read_link(self, name: str) -> str:
        return shorten(os.readlink(self.path_of(name)))

    def make_link(self, target: str, name: str) -> None:
        os.symlink(target.replace("/", "\\"), self.path_of(name))

    def link(self, name: str, source: PinnedFolder, source_name: str) -> None:
        os.link(source.path_of(source_name), self.path_of(name))

    def set_mode(self, descriptor: int, mode: int) -> None:
        os.fchmod(descriptor, mode)

    def copy_attributes(self, descriptor: int, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISREG(self.stat(name).st_mode):
                attributes.copy(self.path_of(name), self._opened[descriptor])

    def replace(self, source: str, target: str) -> None:
        disk.replace(self.path_of(source), self.path_of(target))

    def remove(self, name: str) -> None:
        disk.remove(self.path_of(name))

    def remove_folder(self, name: str) -> None:
        os.rmdir(self.path_of(name))

    def sync(self) -> None:
        disk.sync_folder(self._path)


@contextlib.contextmanager
def open_folder(root: str, relative: str, *, create: bool = False) -> Iterator[PinnedFolder]:
    root = disk.any_length(root)
    os.stat(root)
    folder = PinnedFolder(root)
    with contextlib.ExitStack() as pins:
        for name in components(relative):
            path = folder.path_of(name)
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(path)
            if not pins.enter_context(_pinned(path, _FILE_TRAVERSE)):
                raise NotADirectoryError(errno.ENOTDIR, "Not a directory", shorten(path))
            folder = PinnedFolder(path)
        yield folder
