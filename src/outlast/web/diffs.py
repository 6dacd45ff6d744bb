"""A unified diff as numbered, coloured lines."""

import re
from collections.abc import Iterator

from outlast.display import literal
from outlast.web.nodes import Node, h

MOST_LINES = 3_000
LIMIT_LINE_CHARS = 5_000

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "kept"}


def tally(added: int, removed: int) -> Node:
    return h("span.tally", h("span.plus", f"+{added:,}"), h("span.minus", f"−{removed:,}"))


def count_lines(diff: str) -> tuple[int, int]:
    kinds = [kind for kind, *_ in _read(diff)]
    return kinds.count("added"), kinds.count("removed")


def diff_lines(diff: str) -> Node:
    """Control characters are spelled out: a reviewer must see all that a line holds."""
    lines = list(_read(diff))
    rows = [
        h(f"div.line.{kind}", h("span", literal(_shortened(text))), data_old=old, data_new=new)
        for kind, old, new, text in lines[:MOST_LINES]
    ]
    if (more := len(lines) - MOST_LINES) > 0:
        rows.append(h("div.line.note", f"{more:,} more lines: outlast diff shows them all"))
    return h("div.diff", rows)


def _shortened(text: str) -> str:
    more = len(text) - LIMIT_LINE_CHARS
    return f"{text[:LIMIT_LINE_CHARS]} [{more:,} more characters]" if more > 0 else text


def _read(diff: str) -> Iterator[tuple[str, int | None, int | None, str]]:
    """Each line's kind, old number, new number and text."""
    old = new = -1
    for line in diff.removesuffix("\n").split("\n"):
        text = line.removesuffix("\r")
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            yield "note", None, None, text
        elif old >= 0 and (kind := _KINDS.get(text[:1])):
            in_old, in_new = kind != "added", kind != "removed"
            yield kind, old if in_old else None, new if in_new else None, text[1:]
            old, new = old + in_old, new + in_new
        elif text and not text.startswith(("diff --git ", "index ", "--- ", "+++ ")):
            yield "note", None, None, text
