"""What each key does. Editing keys that are not here are prompt_toolkit's, as in a shell."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from outlast.chat import calls

if TYPE_CHECKING:
    from outlast.chat.app import Chat

AGAIN_S = 3
DOUBLE_PRESS_S = 0.6
HELP = {
    "Enter": "send; during a turn, steer it",
    "Ctrl-J": "new line (also Alt-Enter, or \\ then Enter)",
    "Esc": "interrupt the turn; twice when idle, /rewind",
    "↑ ↓ Ctrl-R": "earlier messages, and searching them",
    "Tab": "complete a @file or a /command",
    "Shift-Tab": "plan mode on or off",
    "Ctrl-V": "paste an image (also Alt-V)",
    "Ctrl-O": "the last result in full",
    "Ctrl-G": "write the message in your editor",
    "Ctrl-C": "clear the draft; interrupt; twice to leave",
    "Ctrl-D": "leave; a turn in progress carries on",
}

# Shift-Enter, in the two ways that terminals report it.
ANSI_SEQUENCES["\x1b[13;2u"] = ANSI_SEQUENCES["\x1b[27;2;13~"] = Keys.ControlJ


class _Keyboard:
    def __init__(self, chat: Chat) -> None:
        self.chat, self.buffer = chat, chat.draft.buffer
        self._cancelled_at = self._escaped_at = -float("inf")

    def enter(self) -> None:
        chat = self.chat
        if chat.questions.has_choice:
            question, option = chat.questions.choice()
            if chat.questions.is_typed_answer(self.buffer.text):
                chat.draft.set("")
            chat.answer(question, option)
        elif chat.menu.is_open and not chat.menu.accept(to_send=True):
            return
        elif self.buffer.document.char_before_cursor == "\\" and self.buffer.cursor_position:
            self.buffer.delete_before_cursor()
            self.new_line()
        else:
            chat.submit(chat.draft.take())

    def new_line(self) -> None:
        self.buffer.insert_text("\n")

    def tab(self) -> None:
        if self.chat.menu.is_open:
            self.chat.menu.accept(to_send=False)
        else:
            self.chat.menu.update()

    def up(self) -> None:
        self._move(-1)

    def down(self) -> None:
        if self.chat.questions.current and not (self.buffer.text or self.chat.menu.is_open):
            self.chat.questions.move(1)
        else:
            self._move(1)

    def lend_arrows(self) -> None:
        self.chat.menu.close()
        self.chat.questions.has_arrows = self.chat.questions.current is not None

    def escape(self, presses: int = 1) -> None:
        before, self._escaped_at = self._escaped_at, -float("inf")
        if self._back_out() or self.buffer.text:
            return
        if presses > 1 or time.monotonic() - before < DOUBLE_PRESS_S:
            self.chat.submit("/rewind")
        else:
            self._escaped_at = time.monotonic()

    def _back_out(self) -> bool:
        """Whether there was a menu, a question or a turn to back out of."""
        chat, question = self.chat, self.chat.questions.current
        if chat.menu.is_open:
            chat.menu.dismiss()
        elif question and question.dismissible:
            chat.questions.close(question)
        elif chat.is_busy:
            chat.spawn(chat.interrupt())
        else:
            return False
        return True

    def cancel(self) -> None:
        chat, question = self.chat, self.chat.questions.current
        again = time.monotonic() - self._cancelled_at < AGAIN_S
        self._cancelled_at = -float("inf")
        if self.buffer.text:
            chat.menu.close()
            chat.draft.take()
        elif chat.menu.is_open or (question and question.dismissible):
            self._back_out()
        elif again:
            chat.leave()
        else:
            self._back_out()
            self._cancelled_at, chat.hint = time.monotonic(), "Ctrl-C again leaves."
            asyncio.get_running_loop().call_later(AGAIN_S, self._forget_hint)

    def end_of_input(self) -> None:
        if self.buffer.text:
            self.buffer.delete()
        else:
            self.chat.leave()

    def expand(self) -> None:
        screen = self.chat.screen
        if last := self.chat.conversation.timeline.last_result:
            screen.print([[], *calls.result(*last, screen.width, whole=True)])

    def _move(self, step: int) -> None:
        chat = self.chat
        if chat.questions.has_choice or chat.questions.has_arrows:
            chat.questions.move(step)
        elif chat.menu.is_open:
            chat.menu.move(step)
        else:
            chat.draft.move(step, chat.screen.editor_width)
            chat.menu.close()  # or a recalled command would trap the arrows
            chat.questions.note_draft(self.buffer.text, typed=False)

    def _forget_hint(self) -> None:
        self.chat.hint = ""
        self.chat.screen.refresh()


def listen(chat: Chat) -> None:
    """Keeps the menu and the question in step with every key, bound here or not."""
    buffer = chat.draft.buffer

    def before_key(_: object) -> None:
        chat.hint = ""
        chat.questions.note_key(buffer.text)

    def changed(_: object) -> None:
        chat.menu.update()
        chat.questions.note_draft(buffer.text, typed=True)

    chat.screen.app.key_processor.before_key_press += before_key
    buffer.on_text_changed += changed
    buffer.on_cursor_position_changed += lambda _: chat.menu.leave_word()


def bindings(chat: Chat) -> KeyBindings:
    keyboard, found = _Keyboard(chat), KeyBindings()
    actions: dict[str, Callable[[], object]] = {
        "enter": keyboard.enter,
        "c-j": keyboard.new_line,
        "escape enter": keyboard.new_line,
        "tab": keyboard.tab,
        "s-tab": lambda: chat.submit("/plan"),
        "up": keyboard.up,
        "c-p": keyboard.up,
        "down": keyboard.down,
        "c-n": keyboard.down,
        "c-t": keyboard.lend_arrows,
        "escape": keyboard.escape,
        "escape escape": lambda: keyboard.escape(presses=2),
        "c-c": keyboard.cancel,
        "<sigint>": keyboard.cancel,
        "c-d": keyboard.end_of_input,
        "c-v": lambda: chat.spawn(chat.draft.paste_clipboard()),
        "escape v": lambda: chat.spawn(chat.draft.paste_clipboard()),  # terminals may take Ctrl-V
        "c-o": keyboard.expand,
        "c-r": lambda: chat.menu.search_history(),
        "c-g": chat.draft.edit,
        "c-z": lambda: chat.screen.app.suspend_to_background(),
    }

    def bind(names: str, action: Callable[[], object]) -> None:
        @found.add(*names.split())
        def _(event: KeyPressEvent) -> None:
            action()

    for names, action in actions.items():
        bind(names, action)

    @found.add(Keys.BracketedPaste)
    def _(event: KeyPressEvent) -> None:
        chat.draft.paste(event.data)
        chat.questions.note_draft(chat.draft.buffer.text, typed=False)

    return found
