"""Reading the small text files that people write by hand."""

import codecs
import os
import stat
from collections.abc import Callable

from outlast.errors import UsageError

Stamp = tuple[int, int, int, int] | None


def stamp(path: str) -> Stamp:
    """Changes whenever the file does. None where there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_start(
    path: str, size_bytes: int, opener: Callable[[str, int], int] | None = None
) -> bytes | None:
    """The first bytes of a file, or None if it is missing."""
    try:
        # Opening a FIFO would block the host.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UsageError(f"{path} is not a regular file. Remove or replace it.")
        with open(path, "rb", opener=opener) as file:
            return file.read(size_bytes)
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def decode(data: bytes, errors: str = "strict") -> str:
    # Windows PowerShell's `>` writes UTF-16, always with a mark that says so.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors)


def read_settings(path: str, limit_bytes: int = 1 << 20) -> str | None:
    """A whole file of settings, or None if it is missing."""
    data = read_start(path, limit_bytes + 1)
    if data is None:
        return None
    if len(data) > limit_bytes:
        raise UsageError(f"{path} is larger than the limit of {limit_bytes >> 10} KB. Shorten it.")
    return decode_text(data, path)


def decode_text(data: bytes, source: str) -> str:
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}:{line}: this is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{source} is not UTF-8 text: it has zero bytes. Save it as UTF-8.")
    return text
