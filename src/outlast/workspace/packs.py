"""Borrowing the packs of the user's repository, so that its clean files need no second copy.

A hard link keeps a pack alive through the user's `git gc`, which unlinks packs and never rewrites
one. Blobs are matched by the id of a file's raw bytes, so line-ending filters cannot mislead.
"""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from outlast.errors import StorageError
from outlast.system import disk
from outlast.workspace.projects import find_repository

if TYPE_CHECKING:
    import pygit2

_WORTHWHILE_BYTES = 2**20


class Packs:
    def __init__(self, store_folder: str) -> None:
        self._objects = store_folder
        self.folder = os.path.join(store_folder, "pack")
        self._odb: pygit2.Odb | None = None

    def borrow(self, root: str) -> None:
        repository = find_repository(root)
        if repository is None:
            return
        source = os.path.join(repository.common_dir, "objects", "pack")
        with suppress(OSError):  # another disk, or no hard links: the files are copied instead
            for name in os.listdir(source):
                stem, extension = os.path.splitext(name)
                size_bytes = os.path.getsize(os.path.join(source, name))
                if extension == ".pack" and size_bytes >= _WORTHWHILE_BYTES:
                    os.makedirs(self.folder, exist_ok=True)
                    for part in (name, stem + ".idx"):
                        with suppress(FileExistsError):
                            os.link(os.path.join(source, part), os.path.join(self.folder, part))
        if os.path.isdir(self.folder):
            disk.sync_folder(self.folder)

    def holds(self, blob: str) -> bool:
        import pygit2

        try:
            return self._open().exists(blob)
        except pygit2.GitError, OSError:
            return False

    def read(self, blob: str) -> bytes:
        import pygit2

        try:
            return self._open().read(blob)[1]
        except (pygit2.GitError, OSError, KeyError) as error:
            raise StorageError(f"{self._objects} has lost the file version {blob}.") from error

    def _open(self) -> pygit2.Odb:
        import pygit2

        if (odb := self._odb) is None:  # read once: another thread may close it meanwhile
            odb = self._odb = pygit2.Odb(self._objects)
        return odb

    def close(self) -> None:
        self._odb = None
