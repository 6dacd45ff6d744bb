"""Replacing text in a file's bytes, or saying exactly why not. No I/O."""

import bisect
import difflib
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from outlast.errors import ToolError
from outlast.workspace import text as texts
from outlast.workspace.versions import FILE_LIMIT_BYTES, why_uncovered

_SIMILAR_LINES_LIMIT = 20_000
_MOST_COUNTED = 100
TOO_LARGE = f"The file would be {why_uncovered('large:')}. Make it with `shell`."


def replace(data: bytes, old: str, new: str, everywhere: bool = False) -> tuple[bytes, int]:
    """The new bytes, and how many places changed."""
    decoded = texts.decode(data)
    if decoded is None:
        raise ToolError("It is a binary file, or UTF-16 with no byte order mark. Use a command.")
    encoding, raw = decoded
    ending = texts.line_end(raw)
    shown, old = texts.plain(raw, ending), texts.plain(old, ending)
    if everywhere and len(shown) + shown.count(old) * (len(new) - len(old)) > FILE_LIMIT_BYTES:
        raise ToolError(TOO_LARGE)
    places = _find(shown, old, step=len(old) if everywhere else 1)
    starts = list(places if everywhere else itertools.islice(places, _MOST_COUNTED + 1))
    if not starts:
        raise ToolError(f"`old` is not in the file. {_near_miss(shown, old)}")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(shown.count("\n", 0, start) + 1) for start in starts[:10])
        count = len(starts) if len(starts) <= _MOST_COUNTED else f"over {_MOST_COUNTED}"
        raise ToolError(
            f"`old` matches {count} places, at lines {lines}{', …' * (len(starts) > 10)}. "
            "Add the lines around the one you mean, or set `all` to replace every one."
        )
    # Where each CRLF is in the shown text: every one before a place moves it by one in the raw.
    pairs = [found.start() - count for count, found in enumerate(re.finditer("\r\n", raw))]
    parts, done = [], 0
    for start in starts:
        first, last = (at + bisect.bisect_left(pairs, at) for at in (start, start + len(old)))
        parts += [raw[done:first], texts.restyle(new, raw[first:last], ending)]
        done = last
    result = "".join([*parts, raw[done:]])
    texts.check_encodable(raw, result)
    return encoding.encode(result), len(starts)


def _find(text: str, wanted: str, step: int) -> Iterator[int]:
    start = text.find(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + step)


def _near_miss(text: str, old: str) -> str:
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    start = _likeliest_start(lines, wanted)
    if start is None:
        return "Nothing in it is close. Read the file and copy the text exactly."
    pairs = itertools.zip_longest(wanted, lines[start : start + len(wanted)])
    for offset, (given, actual) in enumerate(pairs):
        if actual is None:
            return f"It matches from line {start + 1}, but the file ends first."
        if not _fits(given, actual, first=offset == 0, last=offset == len(wanted) - 1):
            return (
                f"The nearest text starts at line {start + 1}. Line {start + offset + 1} differs "
                f"{_how(given, actual)}:\n  file: {_excerpt(actual, given)}\n"
                f"  old:  {_excerpt(given, actual)}\nCopy it exactly and try again."
            )
    return f"Line {start + 1} matches but for the line breaks at the start or end of `old`."


def _fits(given: str, actual: str, first: bool, last: bool) -> bool:
    if first:
        return given in actual if last else actual.endswith(given)
    return actual.startswith(given) if last else actual == given


def _squeeze(line: str) -> str:
    return "".join(line.split()).lower()


def _likeliest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that is equal but for spacing and case votes for where `old` would begin."""
    offsets = {_squeeze(line): offset for offset, line in reversed(list(enumerate(wanted)))}
    offsets.pop("", None)
    squeezed = list(map(_squeeze, lines))
    votes: Counter[int] = Counter()
    for number, line in enumerate(squeezed):
        if line in offsets:
            votes[number - offsets[line]] += len(line)
    if votes:
        return max(votes.most_common(1)[0][0], 0)
    longest = max(offsets, key=len, default="")
    found = next((n for n, line in enumerate(squeezed) if longest and longest in line), None)
    if found is None and longest:
        starts = [line[:120] for line in squeezed[:_SIMILAR_LINES_LIMIT]]
        close = difflib.get_close_matches(longest[:120], starts, n=1, cutoff=0.7)
        found = starts.index(close[0]) if close else None
    return None if found is None else max(found - offsets[longest], 0)


def _how(given: str, actual: str) -> str:
    if given.strip() == actual.strip():
        return "in its indentation" if given.lstrip() == actual.lstrip() else "in its spacing"
    if "".join(given.split()) in "".join(actual.split()):
        return "in its spacing"
    if _squeeze(given) in _squeeze(actual):
        return "in letter case"
    return f"from column {texts.shared_start(given, actual) + 1}"


def _excerpt(line: str, other: str) -> str:
    start = max(texts.shared_start(line, other) - 60, 0)
    return "…" * bool(start) + repr(line[start : start + 160]) + "…" * (len(line) > start + 160)
