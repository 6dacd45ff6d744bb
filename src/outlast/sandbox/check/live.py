"""Reading the live folder, which may change at any moment."""

import contextlib
import os

from outlast.workspace import versions

_AT_ONCE = getattr(os, "O_NONBLOCK", 0)  # it may have become a FIFO


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def read(path: str, limit_bytes: int) -> bytes | None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | _AT_ONCE)
        try:
            size_bytes = os.fstat(descriptor).st_size
            # A job may have put a link on the way, to something that commands cannot read.
            if size_bytes <= limit_bytes and os.readlink(f"/proc/self/fd/{descriptor}") == path:
                return os.read(descriptor, size_bytes)
        finally:
            os.close(descriptor)
    return None


def read_version(path: str, version: str) -> bytes | None:
    """The file's bytes, if they are this version's."""
    data = read(path, versions.FILE_LIMIT_BYTES)
    return None if data is None or versions.blob_id(data) != versions.blob_of(version) else data
