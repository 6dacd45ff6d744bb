import os
from contextlib import AbstractContextManager
from typing import Protocol, Self


class Folder(Protocol):
    """An open folder. Names are single components, and no method follows a link."""

    def open(self, name: str, flags: int, mode: int = 0o666) -> int:
        """`os.open`, in binary. A link raises OSError(ELOOP). A FIFO does not block."""

    def stat(self, name: str) -> os.stat_result: ...

    def read_link(self, name: str) -> str: ...

    def make_link(self, target: str, name: str) -> None: ...

    def link(self, name: str, source: Self, source_name: str) -> None:
        """Make `name` a hard link to a file in this or another open folder."""

    def set_mode(self, descriptor: int, mode: int) -> None:
        """Give an open file these permission bits, as far as the platform has them."""

    def copy_attributes(self, descriptor: int, name: str) -> None:
        """Give an open file the named one's ACL and extended attributes (on Windows, its streams
        and whether it is hidden), and on POSIX its owner, where we may."""

    def replace(self, source: str, target: str) -> None:
        """Rename in one step, waiting a while for a program that holds the target open."""

    def remove(self, name: str) -> None: ...

    def remove_folder(self, name: str) -> None: ...

    def sync(self) -> None:
        """Return once the names in the folder would survive a power cut."""


class Beneath(Protocol):
    def open_folder(
        self, root: str, relative: str, *, create: bool = False
    ) -> AbstractContextManager[Folder]:
        """Open the folder `relative` ("a/b", or "" for the root itself) and hold on to it.

        The root is trusted. Below it, a link or junction raises OSError(ELOOP) or
        NotADirectoryError instead of being followed, and ".." raises ValueError. Links swapped in
        afterwards do not redirect the folder's methods. `create` makes missing folders, durably.
        """
