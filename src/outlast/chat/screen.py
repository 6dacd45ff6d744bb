"""The terminal: finished rows go to its own scrollback, and a few live ones stay beneath them."""

import asyncio
import signal
from collections.abc import Callable
from typing import Any

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import (
    BufferControl,
    Dimension,
    HSplit,
    Layout,
    UIContent,
    UIControl,
    VerticalAlign,
    Window,
)
from prompt_toolkit.renderer import Renderer

from outlast.chat import rows
from outlast.chat.rows import Row

FRAME_S = 0.04
ESCAPE_WAIT_S = 0.025  # for the rest of a key's sequence, before Escape counts as itself
PROMPT = "› "

# From the width, and the most rows that there is room for.
Part = Callable[[int, int], list[Row]]


class _ScrollingRenderer(Renderer):
    """Writes finished rows in the same flush as the frame, so that nothing flickers.

    prompt_toolkit's own way, `run_in_terminal`, leaves raw mode and bracketed paste each time,
    which would turn a paste during a reply into keystrokes.
    """

    finished: list[Row]

    def request_absolute_cursor_position(self) -> None:
        """The live rows take only the room that they need, so the terminal is never asked."""

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        # A frame can come before the signal that the window has changed.
        if self.finished or self._last_size not in (None, self.output.get_size()):
            self._write_finished()
        super().render(app, layout, is_done)

    def erase(self, leave_alternate_screen: bool = True) -> None:
        self._write_finished()
        super().erase(leave_alternate_screen)

    def _write_finished(self) -> None:
        output = self.output
        output.write("\r")
        output.cursor_up(self._rows_above_cursor())
        # tmux saves the whole screen to its history when it is erased from the top left corner.
        output.erase_end_of_line()
        output.cursor_forward(1)
        output.erase_down()
        output.write("\r")
        output.enable_autowrap()
        depth = output.get_default_color_depth()
        for row in self.finished:
            for style, text in row:
                if style:
                    output.set_attributes(self.style.get_attrs_for_style_str(style), depth)
                output.write(text)
                if style:
                    output.reset_attributes()
            output.write("\r\n")
        self.finished.clear()
        self._cursor_pos, self._last_screen = Point(0, 0), None

    def _rows_above_cursor(self) -> int:
        """A window that has narrowed has wrapped the rows that were drawn for a wider one."""
        columns, screen = self.output.get_size().columns, self._last_screen
        if screen is None or self._last_size is None or columns >= self._last_size.columns:
            return self._cursor_pos.y
        lengths = (
            max((x for x, cell in screen.data_buffer[y].items() if cell.char != " "), default=0)
            for y in range(self._cursor_pos.y)
        )
        return sum(length // columns + 1 for length in lengths) + self._cursor_pos.x // columns


class _Rows(UIControl):
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def preferred_height(self, *_: object, **__: object) -> int:
        return len(self.rows)

    def create_content(self, width: int, height: int) -> UIContent:
        return UIContent(lambda index: [*self.rows[index]], len(self.rows), show_cursor=False)


class Screen:
    def __init__(self, draft: Buffer, keys: KeyBindingsBase, above: Part, below: Part) -> None:
        self._above, self._below = above, below
        self._upper, self._lower = _Rows(), _Rows()
        self._timer: asyncio.TimerHandle | None = None
        self._editor = Window(
            BufferControl(draft),
            height=lambda: Dimension(min=1, max=max(self.height // 3, 1)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=_prefix,
        )
        upper, lower = (
            Window(part, dont_extend_height=True) for part in (self._upper, self._lower)
        )
        self.app = app = Application[None](
            Layout(HSplit([upper, self._editor, lower], align=VerticalAlign.TOP), self._editor),
            key_bindings=keys,
            erase_when_done=True,
            before_render=lambda _: self._compose(),
            terminal_size_polling_interval=None if hasattr(signal, "SIGWINCH") else 0.5,
        )
        app.ttimeoutlen = app.timeoutlen = ESCAPE_WAIT_S
        app.renderer = self._renderer = _ScrollingRenderer(app.renderer.style, app.output)
        self._renderer.finished = []

    @property
    def width(self) -> int:
        """One short of the window, since terminals differ over a row that fills it."""
        return max(self.app.output.get_size().columns - 1, rows.LEAST_WIDTH)

    @property
    def editor_width(self) -> int:
        return self.width + 1 - len(PROMPT)

    @property
    def height(self) -> int:
        return self.app.output.get_size().rows

    def print(self, finished: list[Row]) -> None:
        if finished:
            self._renderer.finished += finished
            self.refresh()

    def say(self, text: str, style: str = "dim") -> None:
        self.print([[], *rows.wrapped(text, style, self.width)])

    def refresh(self) -> None:
        """Draws soon, and once for any number of changes."""
        self.refresh_in(FRAME_S)

    def refresh_in(self, delay_s: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + delay_s:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(delay_s, self.app.invalidate)

    def _compose(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        width, height = self.width, self.height
        self._lower.rows = self._below(width, max(height // 3, 2))
        editor = self._editor.preferred_height(width + 1, height).preferred
        room = max(height - len(self._lower.rows) - editor - 1, 1)
        self._upper.rows = self._above(width, room)[-room:]


def _prefix(line_number: int, wrap_count: int) -> StyleAndTextTuples:
    return [("", " " * len(PROMPT)) if line_number or wrap_count else ("bold ansicyan", PROMPT)]
