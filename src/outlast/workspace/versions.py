"""Versions of files, changes between them, and who made them.

A version is a string: "" for no file; `MODE:BLOB` (octal mode, git's id of the raw bytes) for a
file that is covered; `REASON:STAMP` for one of which no copy is kept. Paths are relative to the
workspace and use "/".
"""

import hashlib
import os
import stat
from collections.abc import Sequence
from typing import Literal, NamedTuple

FILE_LIMIT_BYTES = 10 * 2**20
ABSENT = ""
UNCOVERED_REASONS = {
    "large": f"larger than {FILE_LIMIT_BYTES // 2**20} MB",
    "special": "not a regular file",
    "unreadable": "unreadable",
    "secret": "holds a key",
    "quota": "the store is full; run `outlast prune`",
}

# "found" is no change to the folder: a file came into the accepted tree's view, or left it.
Kind = Literal["found", "user", "tool", "command", "job", "restored", "undo", "redo"]


class Author(NamedTuple):
    kind: Kind
    session: str = ""
    call: str = ""
    label: str = ""  # the tool, command or job, in a few words


USER = Author("user")
FOUND = Author("found")


class Change(NamedTuple):
    path: str
    before: str
    after: str


class Revision(NamedTuple):
    """The changes that one author made at one time, and the tree that they left."""

    number: int
    tree: str
    time: float
    author: Author
    changes: list[Change]


def blob_id(data: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def make_version(mode: int, data: bytes, secrets: Sequence[bytes] = ()) -> str:
    mode = stat.S_IFLNK if stat.S_ISLNK(mode) else stat.S_IFREG | mode & 0o777
    if any(secret in data for secret in secrets):
        return f"secret:{mode:o}:{blob_id(data)}"
    return f"{mode:o}:{blob_id(data)}"


def same_content(one: str, other: str) -> bool:
    """Whatever the permissions, which some file systems make up."""
    return one == other or (blob_of(one) == blob_of(other) != "" and is_link(one) == is_link(other))


def is_covered(version: str) -> bool:
    return version[:1].isdigit()


def is_restorable(version: str) -> bool:
    return version == ABSENT or is_covered(version)


def why_uncovered(version: str) -> str:
    return UNCOVERED_REASONS[version.partition(":")[0]]


def blob_of(version: str) -> str:
    return version.rpartition(":")[2]


def mode_of(version: str) -> int:
    return int(version.split(":")[-2], 8)


def is_link(version: str) -> bool:
    return version.startswith("120000:")


def permissions(version: str) -> int:
    return stat.S_IMODE(mode_of(version))


def git_mode(version: str) -> str:
    if is_link(version):
        return "120000"
    return "100755" if permissions(version) & stat.S_IXUSR else "100644"


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def split(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name


def lineage(path: str) -> list[str]:
    """The folders above it, from the top, and then the path itself."""
    names = path.split("/")
    return ["/".join(names[: count + 1]) for count in range(len(names))]


def printable(path: str) -> str:
    """The name as valid text on one line, whatever its bytes."""
    if path.isprintable():
        return path
    text = os.fsencode(path).decode("utf-8", "backslashreplace")
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def name_some(paths: list[str], limit: int = 8) -> str:
    more = f" and {len(paths) - limit:,} more" if len(paths) > limit else ""
    return ", ".join(map(printable, paths[:limit])) + more
