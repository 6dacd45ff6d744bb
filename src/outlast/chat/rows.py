"""Rows of styled text, which is all that the chat can put on the screen.

A row's text has been through `inert`, and its style is ours, so nothing else reaches the terminal.
"""

import functools
import io
from collections.abc import Iterable

from prompt_toolkit.styles import ANSI_COLOR_NAMES
from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from outlast.display import inert

Row = list[tuple[str, str]]  # prompt_toolkit's style, and text

LEAST_WIDTH = 8
# Only the terminal's own sixteen colours, which suit its background whatever that is.
_THEME = {
    "markdown.code": "cyan",
    "markdown.block_quote": "italic",
    "markdown.h1": "bold underline",
    "markdown.h2": "bold",
    "markdown.h3": "bold",
    "markdown.h4": "bold italic",
    "markdown.item.bullet": "none",
    "markdown.item.number": "none",
    "markdown.link": "none",
    "markdown.link_url": "underline blue",
    "markdown.table.border": "dim",
    "markdown.table.header": "bold",
}
_console = Console(file=io.StringIO(), theme=Theme(_THEME), legacy_windows=False, _environ={})
_COLOURS = ANSI_COLOR_NAMES[1:]  # in the order of their numbers


def render(renderable: RenderableType, width: int) -> list[Row]:
    options = _console.options.update(width=max(width, LEAST_WIDTH))
    return [_row(line) for line in _console.render_lines(renderable, options, pad=False)]


def wrapped(text: str, style: str, width: int, mark: str = "", mark_style: str = "") -> list[Row]:
    """All of the text, hanging beside its mark."""
    body = render(Text(inert(text), style, tab_size=4), width - len(mark))
    return marked(body, mark, mark_style or style)


def styled(*parts: tuple[str, str], width: int) -> list[Row]:
    return render(Text.assemble(*((inert(text), style) for style, text in parts)), width)


def folded(text: str, style: str, width: int, mark: str, mark_style: str) -> list[Row]:
    """Like `wrapped` for one line of code: it breaks anywhere, and keeps every space."""
    pieces = chop_cells(inert(text).expandtabs(4), max(width - len(mark), 2)) or [""]
    return marked([line((style, piece)) for piece in pieces], mark, mark_style)


def marked(rows: Iterable[Row], mark: str, style: str = "") -> list[Row]:
    first, rest = (_style(_console.get_style(style or "none")), mark), ("", " " * len(mark))
    return [[rest if index else first, *row] for index, row in enumerate(rows)]


def line(*parts: tuple[str, str], width: int | None = None) -> Row:
    """One row from styles and texts, cut to the width if there is one."""
    row: Row = []
    for style, text in parts:
        text = inert(text).replace("\n", " ").expandtabs(4)
        name = _style(_console.get_style(style or "none"))
        if width is not None and (width := width - cell_len(text)) < 0:
            return [*row, (name, set_cell_size(text, max(width + cell_len(text) - 1, 0)) + "…")]
        row.append((name, text))
    return row


def unwrapped(text: Text) -> list[Row]:
    """A row for each line, however long. The terminal wraps it, so it can be copied whole."""
    return [_row(line) for line in Segment.split_lines(text.render(_console, end="\n"))]


def _row(segments: Iterable[Segment]) -> Row:
    row = [(_style(each.style), inert(each.text)) for each in segments if not each.control]
    while row and not row[-1][1].strip():  # padding would reflow when the window narrows
        row.pop()
    return [*row[:-1], (row[-1][0], row[-1][1].rstrip())] if row else row


@functools.lru_cache(maxsize=256)
def _style(style: Style | None) -> str:
    if style is None:
        return ""
    flags = ("bold", "dim", "italic", "underline", "strike", "reverse")
    words = [flag for flag in flags if getattr(style, flag)]
    if style.color and style.color.number is not None and style.color.number < len(_COLOURS):
        words.append(_COLOURS[style.color.number])
    return " ".join(words)
