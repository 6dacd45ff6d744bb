"""The part of a text that one `read` shows."""

import io
import itertools
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from outlast.errors import ToolError
from outlast.workspace import text as texts

SKIP_LIMIT_BYTES = 2**30
_NOT_UTF8 = (
    f"[This file is not UTF-8. Each {texts.UNKNOWN} stands for a byte of another encoding, which "
    "edits keep.]"
)


class Page(NamedTuple):
    text: str
    to_the_end: bool


def of_text(raw: str, offset: int, limit: int, limit_bytes: int) -> Page:
    if not raw:
        return Page("[The file is empty.]", True)
    shown = texts.plain(raw, texts.line_end(raw) if "\r" in raw else "\n")
    total = shown.count("\n") + (not shown.endswith("\n"))
    if offset == 1 and total <= limit and len(shown.encode()) <= limit_bytes:
        page = Page(shown, True)
    else:
        lines = itertools.islice(io.StringIO(shown), offset - 1, None)
        page = _fill(lines, offset, limit, limit_bytes, total)
    return page._replace(text=f"{page.text}\n{_NOT_UTF8}") if texts.has_unknown_bytes(raw) else page


def of_stream(
    file: BinaryIO, encoding: texts.Encoding, offset: int, limit: int, limit_bytes: int
) -> Page:
    """For a file too large to hold in memory, whose lines may be too."""
    file.seek(len(encoding.mark))
    reader = io.TextIOWrapper(file, encoding.name, errors="replace", newline="\n")

    def lines() -> Iterator[str]:
        passed = 0
        while line := reader.readline(limit_bytes + 1):
            yield texts.plain(line)
            while (passed := passed + len(line)) < SKIP_LIMIT_BYTES and line[-1:] not in "\n":
                line = reader.readline(2**20)
            if passed >= SKIP_LIMIT_BYTES:
                raise ToolError("That line is over 1 GB into the file. Use `tail` or `sed`.")

    return _fill(itertools.islice(lines(), offset - 1, None), offset, limit, limit_bytes, None)


def _fill(
    lines: Iterator[str], offset: int, limit: int, room_bytes: int, total: int | None
) -> Page:
    taken: list[str] = []
    for line in lines:
        encoded = line.encode()
        if not taken and len(encoded) > room_bytes:
            start = encoded[:room_bytes].decode(errors="ignore")
            more = "" if offset == total else f" Continue with offset={offset + 1}."
            note = f"[Line {offset} is cut here. Use `search`, or `cut -c`, for the rest.{more}]"
            return Page(f"{start}\n{note}", False)
        room_bytes -= len(encoded)
        if len(taken) == limit or room_bytes < 0:
            last, whole = offset + len(taken) - 1, f" of {total}" if total else ""
            note = f"[Lines {offset}-{last}{whole}. Continue with offset={last + 1}.]"
            return Page("".join(taken) + note, False)
        taken.append(line)
    if not taken:
        size = f"has {total} lines" if total else "is shorter"
        raise ToolError(f"Offset {offset} is past the end: the file {size}.")
    return Page("".join(taken), True)
