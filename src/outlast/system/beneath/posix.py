"""A folder's descriptor stays with the folder, whatever happens to its path."""

import contextlib
import os
import sys
from collections.abc import Iterator

from outlast.system import disk
from outlast.system.beneath.names import components

assert sys.platform != "win32"

_FOLDER = os.O_RDONLY | os.O_DIRECTORY

if sys.platform == "darwin":

    def _copy_extended_attributes(source: int, target: int) -> None:
        import ctypes

        copyfile_acl, copyfile_xattr = 1, 4
        ctypes.CDLL(None).fcopyfile(source, target, None, copyfile_acl | copyfile_xattr)

else:

    def _copy_extended_attributes(source: int, target: int) -> None:
        """Not capabilities or signatures, which vouch for the old bytes."""
        for name in os.listxattr(source):
            if name.startswith(("user.", "system.", "security.selinux")):
                os.setxattr(target, name, os.getxattr(source, name))


class OpenFolder:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def open(self, name: str, flags: int, mode: int = 0o666) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=self.descriptor)

    def stat(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=self.descriptor, follow_symlinks=False)

    def read_link(self, name: str) -> str:
        return os.readlink(name, dir_fd=self.descriptor)

    def make_link(self, target: str, name: str) -> None:
        os.symlink(target, name, dir_fd=self.descriptor)

    def link(self, name: str, source: OpenFolder, source_name: str) -> None:
        folders = {"src_dir_fd": source.descriptor, "dst_dir_fd": self.descriptor}
        os.link(source_name, name, **folders, follow_symlinks=False)

    def set_mode(self, descriptor: int, mode: int) -> None:
        os.fchmod(descriptor, mode)

    def copy_attributes(self, descriptor: int, name: str) -> None:
        with contextlib.suppress(OSError):
            status = self.stat(name)
            os.fchown(descriptor, -1, status.st_gid)  # all that anybody but root may do
            os.fchown(descriptor, status.st_uid, -1)
        with contextlib.suppress(OSError), open(self.open(name, os.O_RDONLY), "rb", 0) as source:
            _copy_extended_attributes(source.fileno(), descriptor)

    def replace(self, source: str, target: str) -> None:
        os.replace(source, target, src_dir_fd=self.descriptor, dst_dir_fd=self.descriptor)

    def remove(self, name: str) -> None:
        os.unlink(name, dir_fd=self.descriptor)

    def remove_folder(self, name: str) -> None:
        os.rmdir(name, dir_fd=self.descriptor)

    def sync(self) -> None:
        disk.sync_file(self.descriptor)

    def descend(self, name: str, create: bool) -> None:
        try:
            below = self.open(name, _FOLDER)
        except FileNotFoundError:
            if not create:
                raise
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=self.descriptor)
            self.sync()
            below = self.open(name, _FOLDER)
        os.close(self.descriptor)
        self.descriptor = below


@contextlib.contextmanager
def open_folder(root: str, relative: str, *, create: bool = False) -> Iterator[OpenFolder]:
    folder = OpenFolder(os.open(root, _FOLDER))
    try:
        for name in components(relative):
            folder.descend(name, create)
        yield folder
    finally:
        os.close(folder.descriptor)
