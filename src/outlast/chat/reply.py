"""A reply as it streams. Rows in the scrollback cannot be taken back, so none is given twice."""

from outlast.chat import rows
from outlast.chat.blocks import Blocks
from outlast.chat.rows import Row


class Reply:
    def __init__(self) -> None:
        self._blocks = Blocks()
        self._attempt: list[str] = []
        self._shown = ""  # by earlier attempts, while this one has only repeated it
        self._repeated_chars = 0
        self._broke_off = False

    def feed(self, text: str) -> None:
        self._attempt.append(text)
        if self._shown:
            expected = self._shown[self._repeated_chars : self._repeated_chars + len(text)]
            if not text.startswith(expected):
                self._replace()
                return
            self._repeated_chars += len(expected)
            text = text[len(expected) :]
            if self._repeated_chars == len(self._shown):
                self._shown = ""
        self._blocks.feed(text)

    def restart(self) -> None:
        """The text will come again from its start: the same after a reconnect, or another."""
        self._shown = self._shown or "".join(self._attempt)
        self._attempt, self._repeated_chars = [], 0

    def settle(self, text: str) -> None:
        """This is the reply as it was stored."""
        self.restart()
        self.feed(text)
        if self._shown:
            self._replace()

    def take(self, width: int, *, final: bool = False) -> list[Row]:
        found = self._blocks.take(width, final=final)
        if self._broke_off:
            self._broke_off = False
            note = "That reply broke off and was dropped. This one replaces it."
            return [[], *rows.wrapped(note, "yellow", width), *found]
        return found

    def tail(self, width: int) -> list[Row]:
        return self._blocks.tail(width)

    def _replace(self) -> None:
        self._broke_off |= self._blocks.has_finished_rows
        self._blocks, self._shown = Blocks(), ""
        self._blocks.feed("".join(self._attempt))
