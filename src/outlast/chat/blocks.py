"""Cuts Markdown that is still arriving into what is finished and a tail of bounded size.

Only the tail is ever parsed again, so a reply costs time in proportion to its length.
"""

import re
import time

from markdown_it.token import Token

from outlast.chat import markdown
from outlast.chat.rows import Row
from outlast.display import inert

LIMIT_TAIL_CHARS = 8_000
TAIL_SHARE_OF_TIME = 0.15
# Code is highlighted with the lines before it, which may have opened a string or a comment.
CONTEXT_LINES, MOST_CONTEXT_LINES = 30, 200


class Fence:
    """A code block that is still open. Its lines are finished one by one."""

    def __init__(self, opening: Token, source: str) -> None:
        self._language = "".join(opening.info.split()[:1])
        self._indent = len(source) - len(source.lstrip(" "))
        self.closing = re.compile(rf"^ {{0,3}}{opening.markup}+[ \t]*(?:\n|\Z)", re.MULTILINE)
        self._context: list[str] = []

    def rows(self, source: str, *, finished: bool) -> list[Row]:
        if not source:
            return []
        lines = inert(source).removesuffix("\n").split("\n")
        lines = [line[: self._indent].lstrip(" ") + line[self._indent :] for line in lines]
        known = [*self._context, *lines]
        found = markdown.code(known, self._language)[len(self._context) :]
        if finished:
            self._context = known[_fresh_start(known) :]
        return found


def _fresh_start(lines: list[str]) -> int:
    """Where highlighting can most likely begin again: an unindented line after an empty one."""
    least = max(len(lines) - MOST_CONTEXT_LINES, 0)
    for index in range(len(lines) - CONTEXT_LINES, least, -1):
        if not lines[index - 1] and lines[index][:1].strip():
            return index
    return least


class Blocks:
    def __init__(self) -> None:
        self._arrived: list[str] = []
        self._tail = ""
        self._fence: Fence | None = None
        self._gap = True  # whether an empty row goes before the next rows
        self._number: int | None = None  # of the next item, in a list that was cut
        self._shown: tuple[str, int, list[Row]] = ("", 0, [])
        self._rests_until = 0.0
        self.has_finished_rows = False

    def feed(self, text: str) -> None:
        self._arrived.append(text)

    def take(self, width: int, *, final: bool = False) -> list[Row]:
        """The rows that nothing can change any more. With `final`, all that are left."""
        text, self._arrived = "".join(self._arrived).replace("\r", "").replace("\0", ""), []
        found: list[Row] = []
        for start in range(0, len(text), LIMIT_TAIL_CHARS):
            self._tail += text[start : start + LIMIT_TAIL_CHARS]
            may_cut = "\n" in text or len(self._tail) > LIMIT_TAIL_CHARS
            while may_cut and (cut := self._cut(width)) is not None:
                found += cut
        if final:
            self._tail += "\n" * bool(self._tail)
            while (cut := self._cut(width)) is not None:
                found += cut
            found += self._draw_tail(width)
            self._tail, self._fence = "", None
        self.has_finished_rows |= bool(found)
        return found

    def tail(self, width: int) -> list[Row]:
        """One that is slow to draw, such as a large table, is drawn less often."""
        source, drawn_width, _ = self._shown
        began = time.monotonic()
        if drawn_width != width or (source != self._tail and began >= self._rests_until):
            self._shown = (self._tail, width, self._draw_tail(width))
            self._rests_until = began + (time.monotonic() - began) / TAIL_SHARE_OF_TIME
        return self._shown[2]

    def _draw_tail(self, width: int) -> list[Row]:
        if self._fence:
            closed = self._fence.closing.match(self._tail)
            found = [] if closed else self._fence.rows(self._tail, finished=False)
        else:
            found = self._render(self._tail, width)
        return [[], *found] if found and self._gap else found

    def _cut(self, width: int) -> list[Row] | None:
        """Takes something finished off the tail, if there is anything."""
        whole = self._tail[: self._tail.rfind("\n") + 1]
        if self._fence:
            return self._cut_code(self._fence, whole)
        tokens = markdown.parse(whole)
        blocks = [token for token in tokens if token.level == 0 and token.map]
        if len(blocks) > 1:
            return self._finish(_offset(whole, blocks[-1]), width, gap=True)
        if blocks and blocks[0].type == "fence":
            start = _offset(whole, blocks[0])
            if blocks[0].content.count("\n") + 1 == whole.count("\n", start):  # not yet closed
                self._fence = Fence(blocks[0], whole[start:])
                return self._advance(whole.index("\n", start) + 1, [], gap=self._gap)
        items = [token for token in tokens if token.level == 1 and token.type == "list_item_open"]
        if len(items) > 1:
            first = blocks[0].attrs.get("start", 1) if self._number is None else self._number
            found = self._finish(_offset(whole, items[-1]), width, gap=False)
            self._number = int(first) + len(items) - 1
            return found
        if len(self._tail) <= LIMIT_TAIL_CHARS:
            return None
        header = ""
        if blocks and blocks[0].type == "table_open":
            header = "".join(whole.lstrip("\n").splitlines(keepends=True)[:2])
        if not 0 < len(header) < min(len(whole) // 2, LIMIT_TAIL_CHARS // 2):
            header = ""
        size = len(whole) or self._tail.rfind(" ") + 1 or len(self._tail)
        found = self._finish(size, width, gap=bool(header))
        self._tail = header + self._tail
        return found

    def _cut_code(self, fence: Fence, whole: str) -> list[Row] | None:
        if closing := fence.closing.search(whole):
            self._fence = None
            found = fence.rows(whole[: closing.start()], finished=True)
            return self._advance(closing.end(), found, gap=True)
        if len(self._tail) > LIMIT_TAIL_CHARS:
            whole = whole or self._tail
        if not whole:
            return None
        return self._advance(len(whole), fence.rows(whole, finished=True), gap=False)

    def _finish(self, size: int, width: int, *, gap: bool) -> list[Row]:
        found = self._render(self._tail[:size], width)
        self._number = None
        return self._advance(size, found, gap=gap)

    def _advance(self, size: int, found: list[Row], *, gap: bool) -> list[Row]:
        found = [[], *found] if found and self._gap else found
        self._tail, self._gap, self._shown = self._tail[size:], gap, ("", 0, [])
        return found

    def _render(self, source: str, width: int) -> list[Row]:
        tokens = markdown.parse(inert(source))
        if tokens and tokens[0].type == "ordered_list_open" and self._number is not None:
            tokens[0].attrs["start"] = self._number
        return markdown.render(tokens, width)


def _offset(source: str, token: Token) -> int:
    assert token.map is not None
    return sum(len(line) + 1 for line in source.split("\n")[: token.map[0]])
