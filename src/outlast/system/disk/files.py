"""The file operations that are the same on every platform."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outlast.system.disk.contract import Disk

AnyPath = str | os.PathLike[str]


def write_atomically(disk: Disk, path: AnyPath, data: bytes, mode: int | None) -> None:
    folder = os.path.dirname(os.path.abspath(path))
    if mode is None and os.path.exists(path):
        mode = os.stat(path).st_mode & 0o7777
    temporary = os.path.join(folder, f".outlast-{os.urandom(6).hex()}.tmp")

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else 0o600)

    try:
        with open(temporary, "xb", opener=create) as file:
            file.write(data)
            file.flush()
            if mode is not None:
                os.chmod(temporary, mode)
            disk.sync_file(file.fileno())
        disk.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            disk.remove(temporary)
        raise
    disk.sync_folder(folder)


def make_private_folder(disk: Disk, path: AnyPath) -> None:
    new = [] if os.path.exists(path) else [f for f in lineage(path) if not os.path.exists(f)]
    disk.make_private_folder(path)
    for folder in new:
        disk.sync_folder(os.path.dirname(folder))


def identity(path: AnyPath) -> str:
    status = os.stat(path)
    return f"{status.st_dev:x}-{status.st_ino:x}"


def contains(folder: AnyPath, path: AnyPath) -> bool:
    try:
        wanted = identity(folder)
    except FileNotFoundError, NotADirectoryError:
        missing = os.path.normcase(os.path.realpath(folder))
        return any(os.path.normcase(above) == missing for above in lineage(path))
    return any(os.path.exists(above) and identity(above) == wanted for above in lineage(path))


def lineage(path: AnyPath) -> Iterator[str]:
    """The real path, then each folder above it."""
    current, previous = os.path.realpath(path), None
    while current != previous:
        yield current
        current, previous = os.path.dirname(current), current


def nearest_existing(path: AnyPath) -> str:
    return next(filter(os.path.exists, lineage(path)), os.fspath(path))
