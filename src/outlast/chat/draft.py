"""What is being typed, with long pastes and images folded to labels."""

import asyncio
import os
import re

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from outlast.chat import attachments, clipboard
from outlast.chat.history import LIMIT_ENTRY_CHARS, FolderHistory
from outlast.chat.pastes import LABEL

FOLDED_LINES, FOLDED_CHARS = 10, 1_000

_IMAGE_PATH = re.compile(r"""(['"]?)([^\n]+\.(?:png|jpe?g|gif|webp))\1""", re.IGNORECASE)


class Draft:
    def __init__(self, history: FolderHistory) -> None:
        self.buffer = Buffer(history=history, tempfile_suffix=".md")
        self._pastes = history.pastes
        self._images: dict[str, dict[str, str]] = {}

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not self.buffer.cursor_position and (text[:1] == "!" or "\n" in text.strip()):
            text = as_message(text)
        if len(text) > FOLDED_CHARS or text.count("\n") > FOLDED_LINES:
            text = self._pastes.fold(text)
        elif path := _dropped_image(text):
            text = self._apart(attachments.mention(path))
        self.buffer.insert_text(text)

    async def paste_clipboard(self) -> None:
        found = await asyncio.to_thread(clipboard.grab)
        if isinstance(found, list):
            text = " ".join(map(attachments.mention, found))
        else:
            self._images[text := f"[Image {len(self._images) + 1}]"] = found
        self.buffer.insert_text(self._apart(text))

    def images_in(self, text: str) -> list[dict[str, str]]:
        return [image for label, image in self._images.items() if label in text]

    def _apart(self, word: str) -> str:
        return " " * bool(self.buffer.document.char_before_cursor.strip()) + word + " "

    def unfolded(self, text: str) -> str:
        return self._pastes.unfolded(text)

    def _whole(self) -> str:
        """The draft unfolded, which must not turn a message into a command."""
        whole = self.unfolded(self.buffer.text)
        return as_message(whole) if LABEL.match(self.buffer.text) else whole

    def remember(self) -> None:
        text, history = self.buffer.text, self.buffer.history
        whole = self._whole()
        entry = whole if len(whole) <= LIMIT_ENTRY_CHARS else text
        if entry.strip() and history.get_strings()[-1:] != [entry]:
            history.append_string(entry)

    def take(self) -> str:
        """Empties the draft into the history."""
        text = self.buffer.text
        self.remember()
        self.buffer.reset()
        self.buffer.on_text_changed.fire()
        return text

    def move(self, step: int, width: int) -> None:
        """Up or down by a row as it is drawn; past the first or last, through the history."""
        buffer, document = self.buffer, self.buffer.document
        column, length = document.cursor_position_col, len(document.current_line)
        if 0 <= column // width + step <= length // width:
            buffer.cursor_position += min(step * width, length - column)
        elif step < 0:
            buffer.auto_up()
        else:
            buffer.auto_down()

    def edit(self) -> None:
        self.set(self._whole())
        self.buffer.open_in_editor()

    def give_back(self, text: str) -> None:
        """A message that could not be sent goes before whatever was typed since."""
        self.set("\n".join(filter(None, (text, self.buffer.text))))

    def set(self, text: str) -> None:
        self.buffer.document = Document(text)


def as_message(text: str) -> str:
    """A space before what looks like a command shows that it is none, in the history too."""
    return " " * text.startswith(("!", "/")) + text


def _dropped_image(text: str) -> str | None:
    """A terminal pastes the path of a file that is dropped on it, quoted or escaped."""
    if found := _IMAGE_PATH.fullmatch(text.strip()):
        for path in (found[2], re.sub(r"\\(.)", r"\1", found[2])):
            if os.path.isabs(path) and os.path.isfile(path):
                return path
    return None
