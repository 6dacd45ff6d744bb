"""Questions that a program asks its terminal.

The keeper answers them and viewers never see them. With no viewer nobody else would answer, with
several each would, and no program should read or set a viewer's clipboard.
"""

import re
from collections.abc import Callable

QUERIES = re.compile(
    rb"(\x1b(?:\[(?:\??\d+n|[>=]?0?c|>0?q|\?u|\??\d+\$p|(?:1[1-9]|2[01])t)"
    rb"|\][\d;]+;\?(?:\x07|\x1b\\)"
    rb"|P[+$]q[^\x1b]*\x1b\\))"
)
# A short sequence that the next read will finish. No terminal could have shown it yet.
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]*\$?|\][\d;]*\??\x1b?)?\Z")
_LONGEST_UNFINISHED_BYTES = 16
_CLIPBOARD = re.compile(rb"\x1b\](?:52(?=;)|0(?=\d))")  # terminals also take 052 for 52
_ENDINGS_ALIKE = bytes.maketrans(b"cqupt]P", b"n" * 7)

_ANSWERS = {
    b"\x1b[c": b"\x1b[?1;2c",
    b"\x1b[0c": b"\x1b[?1;2c",
    b"\x1b[>c": b"\x1b[>0;0;0c",
    b"\x1b[>0c": b"\x1b[>0;0;0c",
    b"\x1b[5n": b"\x1b[0n",
}


def may_ask(data: bytes) -> bool:
    """False only where it holds no query and no request. Several times quicker than `QUERIES`."""
    return b"\x1bn" in data.translate(_ENDINGS_ALIKE, b"0123456789;[?>=$")


def without_clipboard(data: bytes) -> bytes:
    """A request may span many reads, so it is given a number that terminals pass over."""
    return _CLIPBOARD.sub(b"\x1b]99999", data)


def split_unfinished(data: bytes) -> tuple[bytes, bytes]:
    start = data.find(b"\x1b", -_LONGEST_UNFINISHED_BYTES)
    found = _UNFINISHED.search(data, start) if start >= 0 else None
    return (data[: found.start()], found[0]) if found else (data, b"")


def answer(query: bytes, cursor: Callable[[], tuple[int, int]]) -> bytes:
    return b"\x1b[%d;%dR" % cursor() if query == b"\x1b[6n" else _ANSWERS.get(query, b"")
