"""Completion beneath the draft: commands and their arguments, `@` files, and earlier messages."""

import asyncio
import re
import time
from typing import TYPE_CHECKING, NamedTuple

from outlast.chat import attachments, commands, rows
from outlast.chat.rows import Row
from outlast.display import one_line

if TYPE_CHECKING:
    from outlast.chat.app import Chat
    from outlast.chat.files import FileIndex

MOST_ROWS = 8
INDEX_FRESH_S = 5
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]*)|([^\s"]*))\Z')
_LIMIT_MENTION_CHARS = 1_000


class Item(NamedTuple):
    text: str  # replaces what was typed
    label: str
    note: str = ""
    complete: bool = False  # Enter may send the draft with it


class Menu:
    def __init__(self, chat: Chat) -> None:
        self._chat, self._buffer = chat, chat.draft.buffer
        self._items: list[Item] = []
        self._chosen = self._typed_chars = 0
        self._searching = self._mentioning = self._scanning = False
        self._index: FileIndex | None = None
        self._indexed_at = 0.0

    @property
    def is_open(self) -> bool:
        return bool(self._items or self._searching)

    def update(self) -> None:
        before = self._buffer.document.text_before_cursor
        mention = _MENTION.search(before, max(len(before) - _LIMIT_MENTION_CHARS, 0))
        if mention and not self._mentioning:
            self._refresh_index()
        self._items, self._chosen, self._mentioning = [], 0, bool(mention)
        if self._searching:
            self._typed_chars, self._items = len(before), self._earlier(before)
        elif mention:
            self._typed_chars, self._items = len(mention[0]), self._files(mention[1] or mention[2])
        elif before.startswith("/") and before == self._buffer.text and "\n" not in before:
            self._typed_chars, self._items = len(before), self._commands(before)

    def search_history(self) -> None:
        if self._searching:
            self.move(1)
        else:
            self._searching = True
            self._buffer.cursor_position = len(self._buffer.text)
            self.update()

    def close(self) -> None:
        self._items, self._searching, self._mentioning = [], False, False

    def dismiss(self) -> None:
        """A command that was only there to offer its choices goes with them."""
        if not self._searching and re.fullmatch(r"/\S+ ", self._buffer.text):
            self._buffer.text = ""
        self.close()

    def leave_word(self) -> None:
        """The cursor has moved, so the items no longer belong where it is."""
        if self.is_open:
            self.update()

    def move(self, step: int) -> None:
        self._chosen = (self._chosen + step) % max(len(self._items), 1)

    def accept(self, *, to_send: bool) -> bool:
        """Whether the draft is now ready to send."""
        if not self._items:
            self.close()
            return False
        item, searching = self._items[self._chosen], self._searching
        typed = self._buffer.document.text_before_cursor[-self._typed_chars :]
        if to_send and not searching and typed == item.text.rstrip():
            return True
        self._searching = False
        self._buffer.delete_before_cursor(self._typed_chars)
        self._buffer.insert_text(item.text)
        if searching:
            self.close()
        return to_send and item.complete

    def rows(self, width: int, room: int) -> list[Row]:
        if self._searching and not self._items:
            return [rows.line(("dim", "  No earlier message holds that."), width=width)]
        size = min(MOST_ROWS, room)
        first = max(self._chosen - size + 1, 0)
        column = min(
            max((len(item.label) for item in self._items if item.note), default=0), width // 2
        )
        found = []
        for index, item in enumerate(self._items[first : first + size], first):
            mark, style = ("❯ ", "bold cyan") if index == self._chosen else ("  ", "")
            label = f"{item.label:<{column}}  " if item.note else item.label
            if not item.note and len(label) > width - 2:
                label = "…" + label[-(width - 3) :]  # a path ends with what matters
            found.append(rows.line((style, mark + label), ("dim", item.note), width=width))
        return found

    def _earlier(self, typed: str) -> list[Item]:
        texts = dict.fromkeys(reversed(self._buffer.history.get_strings()))
        width, needle = self._chat.screen.width - 2, typed.lower()
        return [Item(text, one_line(text, width)) for text in texts if needle in text.lower()]

    def _commands(self, typed: str) -> list[Item]:
        name, space, argument = typed[1:].partition(" ")
        if not space:
            return [
                Item(f"/{word} ", f"/{word} {command.argument}", command.summary, command.is_whole)
                for word, command in commands.starting_with(self._chat, name)
            ]
        command = commands.find(self._chat, name)
        choices = command.choices(self._chat, argument) if command and command.choices else {}
        needle = argument.lower()
        named = sorted((value for value in choices if needle in value.lower()), key=argument.__ne__)
        noted = [value for value, note in choices.items() if needle in note.lower()]
        return [
            Item(f"/{name} {value}", value, choices[value], complete=True)
            for value in dict.fromkeys(named + noted * (len(needle) > 2))
        ]

    def _files(self, typed: str | None) -> list[Item]:
        from outlast.chat.files import FileIndex

        index, folder = self._index, self._chat.conversation.folder
        if index is None or index.folder != folder:
            index = FileIndex(folder, [])
        found = []
        for path in index.matches(typed or ""):
            text = attachments.mention(path)
            found.append(Item(text.removesuffix('"') if path.endswith("/") else f"{text} ", path))
        return found

    def _refresh_index(self) -> None:
        from outlast.chat.files import scan

        async def refresh() -> None:
            try:
                self._index = await asyncio.to_thread(scan, self._chat.conversation.folder)
            finally:
                self._indexed_at, self._scanning = time.monotonic(), False
            if self._mentioning and not self._chosen:
                self.update()

        stale = self._index is None or time.monotonic() - self._indexed_at > INDEX_FRESH_S
        if stale and not self._scanning:
            self._scanning = True
            self._chat.spawn(refresh())
