"""Colour for a terminal that wants it."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


class Painter:
    def __init__(self, stream: TextIO) -> None:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self.enabled = stream.isatty() and not plain

    def __call__(self, style: str | None, text: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.enabled and style and text else text

    def diff_line(self, line: str) -> str:
        if line.startswith(("+++", "---", "diff ")):
            return self("bold", line)
        return self({"+": "green", "-": "red", "@": "cyan"}.get(line[:1]), line)
