"""How a tool call, its output and a diff look."""

import re
from typing import Any

from outlast.chat import rows
from outlast.chat.rows import Row
from outlast.display import counted, describe_call, literal

Json = dict[str, Any]

BRIEF_OUTPUT_LINES = 6
BRIEF_DIFF_LINES = 40
BRIEF_LINE_CHARS = 300
HEADING_CHARS = 400
_UNDER = "  └ "
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def heading(request: Json, style: str, width: int) -> list[Row]:
    name, _, rest = describe_call(request["name"], request["arguments"], HEADING_CHARS).partition(
        " "
    )
    return rows.marked(rows.styled(("bold", name), ("", f" {rest}"), width=width - 2), "● ", style)


def result(request: Json, event: Json, width: int, *, whole: bool = False) -> list[Row]:
    failed = event.get("failed", False)
    top = heading(request, "red" if failed else "green", width)
    if patch := event.get("diff"):
        body = diff(patch, width - len(_UNDER), whole=whole)
        return [*top, *rows.marked(body, " " * len(_UNDER))]
    lines = screen_lines(event["text"])
    if event["tool"] == "read" and not (failed or whole):
        lines = ["an image" if event.get("images") else counted(len(lines), "line")]
    return [
        *top,
        *output(lines, "red" if failed and "exit_code" not in event else "dim", width, whole=whole),
    ]


def screen_lines(text: str) -> list[str]:
    """As a terminal would leave them: a progress bar shows only its last state."""
    return [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]


def output(lines: list[str], style: str, width: int, *, whole: bool = False) -> list[Row]:
    if whole:
        return rows.marked([rows.line((style, line)) for line in lines], _UNDER, "dim")
    if len(lines) > BRIEF_OUTPUT_LINES + 1:
        last = BRIEF_OUTPUT_LINES - 2
        lines = [*lines[:2], _more(len(lines) - BRIEF_OUTPUT_LINES), *lines[-last:]]
    text = "\n".join(_shortened(line, BRIEF_LINE_CHARS) for line in lines)
    return rows.wrapped(text, style, width, _UNDER, "dim")


def live_output(text: str, width: int) -> list[Row]:
    lines = screen_lines(text)[-BRIEF_OUTPUT_LINES:] if text.strip() else []
    shown = [rows.line(("dim", line), width=width - len(_UNDER)) for line in lines]
    return rows.marked(shown, _UNDER, "dim")


def diff(patch: str, width: int, *, whole: bool = True) -> list[Row]:
    """With line numbers. Counting a hunk's lines tells a removed `-- x` from a file's header."""
    found: list[Row] = []
    lines = patch.rstrip("\n").split("\n")
    old = new = old_left = new_left = 0
    in_file = False
    for index, line in enumerate(lines):
        if not whole and len(found) >= BRIEF_DIFF_LINES and len(lines) - index > 1:
            return [*found, rows.line(("dim", _more(len(lines) - index)), width=width)]
        text = literal(line if whole else _shortened(line, BRIEF_LINE_CHARS))
        if (old_left > 0 or new_left > 0) and line[:1] in ("+", "-", " ", ""):
            sign = line[:1] or " "
            style = {"+": "green", "-": "red", " ": ""}[sign]
            gutter = f"{old if sign == '-' else new:>4} {sign} "
            found += rows.folded(text[1:], style, width, gutter, style or "dim")
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            found += [rows.line(("dim", "   ⋮"))] * in_file
            in_file = True
        elif line.startswith(("--- ", "+++ ")):
            in_file = False
        else:
            found += rows.wrapped(text, "dim", width)
    return found


def _shortened(line: str, most_chars: int) -> str:
    return line if len(line) <= most_chars else line[: most_chars - 1] + "…"


def _more(count: int) -> str:
    return f"… {count:,} more lines (Ctrl-O)"
