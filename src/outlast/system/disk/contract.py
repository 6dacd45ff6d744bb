from typing import Protocol

from outlast.system.disk.files import AnyPath


class Disk(Protocol):
    """Durability and identity on a file system. Failures are OSErrors.

    `files.py` builds the same operations for every platform on these.
    """

    def sync_file(self, descriptor: int) -> None:
        """Return once the file's bytes would survive a power cut."""

    def sync_folder(self, path: AnyPath) -> None:
        """Return once the names in the folder would."""

    def replace(self, source: AnyPath, target: AnyPath) -> None:
        """Rename over the target in one step, waiting a while for a program that holds it open."""

    def remove(self, path: AnyPath) -> None:
        """Delete a file, though it is read-only, waiting as `replace` does."""

    def make_private_folder(self, path: AnyPath) -> None:
        """Create the folder and its parents if need be, and close it to other users. Raises
        PermissionError if it belongs to one of them."""

    def is_network_share(self, path: AnyPath) -> bool:
        """Whether the path, which need not exist, is on another machine's disk."""

    def canonical(self, path: AnyPath) -> str:
        """The one absolute spelling of a path: links followed, and each name that exists spelled
        as it is stored, whatever case, Unicode form, short name or prefix was given."""

    def any_length(self, path: AnyPath) -> str:
        """The path, spelled so that system calls take it however long it is. Not for showing."""

    def refuse_name(self, path: str) -> str | None:
        """Why this path cannot name an ordinary file here (a device, a stream), or None."""
