"""Turning a terminal's output into its screen: as text, or as the bytes that paint it again."""

import codecs
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import pyte
from pyte.screens import Char, Cursor

from outlast.process.screen.grid import Grid

# Sequences that change nothing here, and that pyte would print or take for others.
_UNKNOWN = re.compile(
    r"\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\|(?=\x1b[^\\]))"
    r"|\x1b\[[<=>][0-?]*[ -/]*[@-~]"
    r"|\x1b\[[0-?]*[ -/]+[@-~]"
    r"|\x1b\[\?[\d;]*[@-IL-gi-km-~]"
    r"|\x1b%.|[\x80-\x9f]"
)
_UNFINISHED = re.compile(r"\x1b(?:[\]PX^_][^\x07\x1b]*\x1b?|\[[0-?]*[ -/]*|%)?\Z")
_COLONS = re.compile(r"\x1b\[[\d;]*:[\d;:]*m")
_UP_TO_A_SEQUENCE = re.compile(r"\x1b\[[0-?]*[@-~]|\x1b[^\x1b]*|[^\x1b]+")
_MOST_HELD_CHARACTERS = 4096
_STYLES = {"bold": 1, "italics": 3, "underscore": 4, "blink": 5, "reverse": 7, "strikethrough": 9}
_BLANK = Char(" ")
# What pyte raises on a sequence with parameters that it did not expect, before it resets.
_ODD_PARAMETERS = (TypeError, IndexError, AssertionError, UnboundLocalError, ValueError)


class _Parser(pyte.Stream):
    escape: ClassVar[dict[str, str]] = {  # type: ignore[misc]
        **pyte.Stream.escape,
        "E": "next_line",
        "=": "keypad_on",
        ">": "keypad_off",
    }
    csi: ClassVar[dict[str, str]] = {  # type: ignore[misc]
        **pyte.Stream.csi,
        "S": "scroll_up",
        "T": "scroll_down",
        "b": "repeat",
        "Z": "back_tab",
        "`": "cursor_to_column",
    }


class Emulator:
    def __init__(self, columns: int, rows: int, scrollback_lines: int) -> None:
        self._grid = Grid(columns, rows, scrollback_lines)
        self._parser = _Parser(self._grid)
        self._parser.use_utf8 = False  # the text is decoded here; this turns on line drawing
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    @property
    def has_region(self) -> bool:
        return self._grid.margins is not None

    @property
    def is_full_screen(self) -> bool:
        return self._grid.hidden is not None

    @property
    def has_application_cursor(self) -> bool:
        return self._grid.private_modes.get(1, False)

    @property
    def cursor(self) -> tuple[int, int]:
        """Row and column, from 1."""
        return self._grid.cursor.y + 1, min(self._grid.cursor.x + 1, self._grid.columns)

    def feed(self, data: bytes) -> None:
        text, self._held = self._held + self._decoder.decode(data), ""
        if unfinished := _UNFINISHED.search(text):
            text, self._held = text[: unfinished.start()], unfinished[0]
            if len(self._held) > _MOST_HELD_CHARACTERS:  # an image, say: only its end matters
                self._held = self._held[:2] + self._held[-1]
        text = _COLONS.sub(_without_colons, _UNKNOWN.sub("", text))
        text = text.replace("\x1b[s", "\x1b7").replace("\x1b[u", "\x1b8")
        for piece in _UP_TO_A_SEQUENCE.findall(text):
            try:
                self._parser.feed(piece)
            except _ODD_PARAMETERS:
                continue

    def resize(self, columns: int, rows: int) -> None:
        self._grid.change_size(columns, rows)

    def set_mark(self, after_this_line: bool) -> None:
        cursor = self._grid.cursor
        self._grid.mark = (cursor.y + 1, 0) if after_this_line else (cursor.y, cursor.x)

    def text(self, secrets: Iterable[str]) -> dict[str, Any]:
        """The screen, the lines above it, and the part of both that came after the mark."""
        grid = self._grid
        above = [] if self.is_full_screen else list(grid.scrollback)
        lines = _masked([*above, *map(grid.row_text, range(grid.lines))], secrets)
        row, column = (0, 0) if self.is_full_screen else grid.mark
        # A prompt's last space is part of what people wait for.
        at_cursor = len(above) + grid.cursor.y
        fresh = [*lines[:at_cursor], lines[at_cursor].ljust(grid.cursor.x), *lines[at_cursor + 1 :]]
        fresh = fresh[max(len(above) + row, 0) :]
        if fresh and len(above) + row >= 0:
            fresh[0] = fresh[0][column:]
        return {
            "text": "\n".join(lines[len(above) :]).rstrip("\n"),
            "scrollback": lines[: len(above)],
            "fresh": "\n".join(fresh).rstrip("\n"),
            "fresh_lines_above": min(max(-row, 0), len(above)),
        }

    def repaint(self) -> bytes:
        """Brings a terminal of this size, in any state, to this one's."""
        grid = self._grid
        out = ["\x18\x1b[?1049l\x1b[r\x1b[?6l\x1b[?7h\x1b[4l\x1b(B\x0f"]
        if grid.hidden is not None:
            out += [self._paint(*grid.hidden), "\x1b[?1049h"]
        out.append(self._paint(grid.buffer, grid.cursor))
        out += [f"\x1b[?{mode}{'h' if on else 'l'}" for mode, on in grid.private_modes.items()]
        for saved in grid.savepoints:
            out.append(f"\x1b[{saved.cursor.y + 1};{saved.cursor.x + 1}H\x1b7")
        row, column = self.cursor
        if grid.margins is not None:
            out.append(f"\x1b[{grid.margins.top + 1};{grid.margins.bottom + 1}r")
            row -= grid.margins.top if pyte.modes.DECOM in grid.mode else 0
        out.append(f"\x1b[{row};{column}H")
        last = grid.buffer[grid.cursor.y][grid.columns - 1]
        if grid.cursor.x >= grid.columns:  # about to wrap, which only drawing brings about
            out.append(_rendition(last) + last.data)
        out.append(_rendition(grid.cursor.attrs))
        out.append("\x1b=" if grid.application_keypad else "\x1b>")
        out.append("\x1b[4h" if pyte.modes.IRM in grid.mode else "")
        out.append("\x1b(0" if grid.g0_charset is pyte.charsets.VT100_MAP else "")
        return "".join([*out, self._held]).encode("utf-8") + self._decoder.getstate()[0]

    def _paint(self, buffer: Mapping[int, Any], cursor: Cursor) -> str:
        out = ["\x1b[m\x1b[H\x1b[2J"]
        for row in range(self._grid.lines):
            line = buffer.get(row, {})
            cells = [line.get(column, _BLANK) for column in range(self._grid.columns)]
            while cells and cells[-1] == _BLANK:
                cells.pop()
            if cells:
                out.append(f"\x1b[{row + 1}H")
            for _, run in itertools.groupby(cells, lambda cell: cell[1:]):
                same = list(run)
                out += [_rendition(same[0]), *(cell.data for cell in same)]
        return "".join([*out, f"\x1b[m\x1b[{cursor.y + 1};{cursor.x + 1}H"])


def _rendition(cell: Char) -> str:
    codes = [str(code) for style, code in _STYLES.items() if getattr(cell, style)]
    codes += [colour for colour in (cell.fg, cell.bg) if colour != "default"]
    return f"\x1b[{';'.join(['0', *codes])}m"


def _without_colons(match: re.Match[str]) -> str:
    """38:2::r:g:b is 38;2;r;g;b, and 4:3 is one more kind of underline."""
    codes = []
    for parameter in match[0][2:-1].split(";"):
        parts = parameter.split(":")
        if parts[0] == "4":
            parts = ["24" if parts[1:] == ["0"] else "4"]
        elif parts[1:2] == ["2"]:
            parts = [*parts[:2], *parts[2:][-3:]]
        codes += parts
    return f"\x1b[{';'.join(codes)}m"


def _masked(lines: list[str], secrets: Iterable[str]) -> list[str]:
    """Joins the lines to look, since a secret may have wrapped."""
    joined = "".join(lines)
    for secret in sorted(secrets, key=len, reverse=True):
        joined = joined.replace(secret, "*" * len(secret))
    ends = list(itertools.accumulate(map(len, lines)))
    return [joined[end - len(line) : end] for line, end in zip(lines, ends, strict=True)]
