"""A unified diff as numbered, coloured lines."""

import itertools
import operator
import re
from collections.abc import Iterator

from outlast.display import literal
from outlast.web.nodes import Child, Node, h

MOST_LINES = 3_000
LIMIT_LINE_CHARS = 5_000
LIMIT_MARKED_CHARS = 300

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_WORD = re.compile(r"\w+|.", re.DOTALL)
_KINDS = {"+": "added", "-": "removed", " ": "kept"}


def tally(added: int, removed: int) -> Node:
    return h(
        "span.tally",
        added and h("span.plus", f"+{added:,}"),
        removed and h("span.minus", f"−{removed:,}"),
    )


def count_lines(diff: str) -> tuple[int, int]:
    kinds = [kind for kind, *_ in _read(diff)]
    return kinds.count("added"), kinds.count("removed")


def diff_lines(diff: str) -> Node:
    """Control characters are spelled out: a reviewer must see all that a line holds."""
    lines = list(_read(diff))
    shown = lines[:MOST_LINES]
    texts = [literal(_shortened(text)) for *_, text in shown]
    others = _counterparts([kind for kind, *_ in shown])
    rows = []
    for index, (kind, old, new, _) in enumerate(shown):
        text = _marked(texts[index], texts[others[index]]) if index in others else texts[index]
        rows.append(h(f"div.line.{kind}", h("span", text), data_old=old, data_new=new))
    if (more := len(lines) - MOST_LINES) > 0:
        rows.append(h("div.line.note", f"{more:,} more lines: outlast diff shows them all"))
    return h("div.diff", rows)


def _counterparts(kinds: list[str]) -> dict[int, int]:
    """Where lines are replaced by as many, the place of each one's other version."""
    others = {}
    for run in re.finditer("(r+)(a*)", "".join(kind[0] for kind in kinds)):
        if len(run[1]) == len(run[2]):
            for old, new in zip(range(*run.span(1)), range(*run.span(2)), strict=True):
                others[old], others[new] = new, old
    return others


def _marked(text: str, other: str) -> Child:
    """Picks out the words that differ, unless that is most of the line."""
    if max(len(text), len(other)) > LIMIT_MARKED_CHARS:
        return text
    words, others = _WORD.findall(text), _WORD.findall(other)
    head = _shared(words, others)
    tail = _shared(words[head:][::-1], others[head:][::-1])
    before, after = "".join(words[:head]), "".join(words[len(words) - tail :])
    middle = text[len(before) : len(text) - len(after)]
    if not middle or len((before + after).strip()) * 3 < max(len(text.strip()), len(other.strip())):
        return text
    return before, h("mark", middle), after


def _shared(ours: list[str], theirs: list[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, ours, theirs, strict=False)))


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
