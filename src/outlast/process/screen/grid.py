"""pyte's screen, with the parts of xterm that today's programs use and pyte lacks."""

import copy
import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import pyte
from pyte.screens import Char, Cursor, Margins
from wcwidth import wcwidth

ALTERNATE_MODES = frozenset({47, 1047, 1049})
# Columns and reverse video, which xterm ignores by default and pyte gets wrong; and two that ask
# the viewer's terminal for something, so must not be replayed to it.
_IGNORED_MODES = frozenset({3, 5, 2026, 2048})
_COLOURS = {38: "fg", 48: "bg", 58: None}


@functools.lru_cache(maxsize=64)
def _cell_maker(pen: Char) -> Callable[[str], Char]:
    return functools.lru_cache(maxsize=256)(lambda character: Char(character, *pen[1:]))


@functools.lru_cache(maxsize=4096)
def _is_narrow(character: str) -> bool:
    return wcwidth(character) == 1


@functools.lru_cache(maxsize=1024)
def _changed_pen(pen: Char, codes: tuple[int, ...]) -> Char:
    rest, changes = list(codes or (0,)), pen._asdict()
    while rest:
        code = rest.pop(0)
        if code == 0:
            changes = Char(" ")._asdict()
        elif code in _COLOURS:
            length = 2 if rest[:1] == [5] else 4
            if layer := _COLOURS[code]:
                changes[layer] = ";".join(map(str, [code, *rest[:length]]))
            del rest[:length]
        elif code // 10 in (3, 9, 4, 10):
            colour = "default" if code in (39, 49) else str(code)
            changes["fg" if code // 10 in (3, 9) else "bg"] = colour
        elif style := pyte.graphics.TEXT.get(code):
            changes[style[1:]] = style.startswith("+")
    return Char(**changes)


class Grid(pyte.Screen):
    """Colours are kept as their SGR parameters, so that a repaint uses the viewer's own palette."""

    def __init__(self, columns: int, rows: int, scrollback_lines: int) -> None:
        self.scrollback: deque[str] = deque(maxlen=scrollback_lines)
        super().__init__(columns, rows)

    def reset(self) -> None:
        # The main screen and its cursor, while the alternate one is shown.
        self.hidden: tuple[dict[int, Any], Cursor] | None = None
        self.private_modes: dict[int, bool] = {}
        self.application_keypad = False
        # The row and column from which the screen counts as new. Above the screen, it is negative.
        self.mark = (0, 0)
        self._last_drawn = " "
        super().reset()

    def row_text(self, row: int) -> str:
        line = self.buffer[row]
        width = min(max(line, default=-1) + 1, self.columns)
        return "".join([line[x].data for x in range(width)]).rstrip(" ")

    def draw(self, data: str) -> None:
        self._last_drawn = data[-1:]
        cursor = self.cursor
        drawing_set = self.g1_charset if self.charset else self.g0_charset
        is_plain = drawing_set is pyte.charsets.LAT1_MAP and pyte.modes.IRM not in self.mode
        is_narrow = data.isprintable() if data.isascii() else all(map(_is_narrow, data))
        if is_plain and is_narrow and pyte.modes.DECAWM in self.mode:
            # Ten times quicker than pyte's own loop, for what most output is.
            cell, start = _cell_maker(cursor.attrs), 0
            while start < len(data):
                if cursor.x >= self.columns:
                    self.carriage_return()
                    self.index()
                part = data[start : start + self.columns - cursor.x]
                self.buffer[cursor.y].update(enumerate(map(cell, part), cursor.x))
                cursor.x += len(part)
                start += len(part)
            return
        for character in data:  # pyte abandons the rest of a string at one that it cannot draw
            if cursor.x == self.columns - 1 and wcwidth(character) == 2:
                cursor.x += 1
            super().draw(character)

    def repeat(self, count: int = 1) -> None:
        self.draw(self._last_drawn * min(count or 1, self.columns))

    def index(self) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and self.hidden is None:
            self.scrollback.append(self.row_text(0))
            self.mark = (self.mark[0] - 1, self.mark[1])
        super().index()

    def next_line(self) -> None:
        self.index()
        self.carriage_return()

    def scroll_up(self, count: int = 1) -> None:
        self._scroll(count, is_up=True)

    def scroll_down(self, count: int = 1) -> None:
        self._scroll(count, is_up=False)

    def back_tab(self, count: int = 1) -> None:
        stops = [0, *sorted(stop for stop in self.tabstops if stop < self.cursor.x)]
        self.cursor.x = stops[max(len(stops) - (count or 1), 0)]

    def delete_lines(self, count: int | None = None) -> None:
        for row in range(self.lines):  # pyte moves only the rows that it has seen used
            self.buffer[row]
        super().delete_lines(count)

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        if how == 3:
            self.scrollback.clear()
            return
        if how == 2 or (how == 0 and self.cursor.y <= self.mark[0]):
            self.mark = min(self.mark, (0, 0) if how == 2 else (self.cursor.y, self.cursor.x))
        rows = (range(self.cursor.y + 1, self.lines), range(self.cursor.y), range(self.lines))[how]
        blank = self.default_char._replace(bg=self.cursor.attrs.bg)
        for row in rows:
            self.buffer[row].clear()
            if blank != self.default_char:
                self.buffer[row].update(dict.fromkeys(range(self.columns), blank))
        if how != 2:
            self.erase_in_line(how)

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        line, x = self.buffer[self.cursor.y], self.cursor.x
        columns = (range(x, self.columns), range(x + 1), range(self.columns))[how]
        if self.cursor.attrs.bg == "default":
            for column in line.keys() & columns:
                del line[column]
        else:
            line.update(dict.fromkeys(columns, Char(" ", bg=self.cursor.attrs.bg)))

    def save_cursor(self) -> None:
        self.savepoints.clear()  # xterm has one place, where pyte has a stack
        super().save_cursor()

    def restore_cursor(self) -> None:
        saved = [point._replace(cursor=copy.copy(point.cursor)) for point in self.savepoints]
        super().restore_cursor()
        self.savepoints = saved

    def set_margins(self, top: int | None = None, bottom: int | None = None) -> None:
        super().set_margins(top or 1, bottom or self.lines)
        if self.margins == (0, self.lines - 1):
            self.margins = None

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        super().set_mode(*self._note_modes(modes, True, **kwargs), **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        super().reset_mode(*self._note_modes(modes, False, **kwargs), **kwargs)

    def keypad_on(self) -> None:
        self.application_keypad = True

    def keypad_off(self) -> None:
        self.application_keypad = False

    def select_graphic_rendition(self, *attrs: int) -> None:
        self.cursor.attrs = _changed_pen(self.cursor.attrs, attrs)

    def change_size(self, columns: int, rows: int) -> None:
        """Rows leave at the top only as far as is needed to keep the cursor's."""
        self.margins = None
        excess = max(self.cursor.y + 1 - rows, 0)
        if excess:
            self._scroll(excess, is_up=True)
        self.cursor.y -= excess
        for buffer in (self.buffer, *(self.hidden[:1] if self.hidden else ())):
            for row in list(buffer):
                for column in [x for x in buffer[row] if x >= columns or row >= rows]:
                    del buffer[row][column]
        self.tabstops |= set(range((self.columns + 7) // 8 * 8, columns, 8))
        self.tabstops = {stop for stop in self.tabstops if stop < columns}
        self.columns, self.lines = columns, rows
        self.ensure_hbounds()

    def _scroll(self, count: int, is_up: bool) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        row, self.cursor.y = self.cursor.y, bottom if is_up else top
        for _ in range(min(count or 1, self.lines)):
            self.index() if is_up else self.reverse_index()
        self.cursor.y = row

    def _note_modes(self, modes: tuple[int, ...], on: bool, private: bool = False) -> list[int]:
        if not private:
            return list(modes)
        kept = [mode for mode in modes if mode not in _IGNORED_MODES | ALTERNATE_MODES]
        self.private_modes.update(dict.fromkeys(kept, on))
        if ALTERNATE_MODES.intersection(modes) and on == (self.hidden is None):
            shown = dict(self.buffer)
            self.buffer.clear()
            if self.hidden is None:
                self.hidden = (shown, copy.copy(self.cursor))
            else:
                self.buffer.update(self.hidden[0])
                self.hidden[1].hidden = self.cursor.hidden
                self.cursor, self.hidden = self.hidden[1], None
                self.ensure_hbounds()
                self.ensure_vbounds()
            self.mark = (0, 0) if on else (self.cursor.y, self.cursor.x)
        return kept
