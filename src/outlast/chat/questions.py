"""Questions that are answered in place, while the draft stays open for typing.

A question appears unannounced, so no single key answers it and nothing is chosen at first. An
answer is a choice and then Enter, and keys that were already on their way choose nothing.
"""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from outlast.chat import rows
from outlast.chat.rows import Row
from outlast.display import literal

READING_S = 0.6  # the pause in typing that shows that a question has been seen
MOST_SUBJECT_ROWS = 6


class Option(NamedTuple):
    word: str  # it, or its first letter, may be typed
    meaning: str
    act: Callable[[], Awaitable[object]]


class Question(NamedTuple):
    key: str
    title: str
    subject: str
    reason: str
    options: list[Option]
    dismissible: bool = False  # the chat's own, which Escape withdraws
    asker: str = ""  # if that is not the session in the chat

    @property
    def heading(self) -> str:
        return f"{self.asker}: {self.title}" if self.asker else self.title


class Questions:
    def __init__(self, emit: Callable[[list[Row]], None]) -> None:
        self._emit = emit
        self._open: dict[str, Question] = {}
        self._answered: set[str] = set()  # but not yet gone from the host's state
        self._chosen: int | None = None
        self._drawn_at: float | None = None
        self._last_key_at = 0.0
        self._seen = self._draft_is_answer = self._printed = False
        self.has_arrows = False  # lent by the draft

    @property
    def current(self) -> Question | None:
        return next(iter(self._open.values()), None)

    @property
    def has_choice(self) -> bool:
        return self._chosen is not None

    def follow(self, pending: list[Question]) -> None:
        """These are the host's questions now. One that was answered elsewhere goes away."""
        keys = {question.key for question in pending}
        self._answered &= keys
        kept = [each for each in self._open.values() if each.dismissible or each.key in keys]
        self._replace([*kept, *(each for each in pending if each.key not in self._answered)])

    def ask(self, question: Question) -> None:
        self._replace([question, *(q for q in self._open.values() if q.key != question.key)])

    def close(self, question: Question) -> None:
        self._answered.add(question.key)
        self._replace([each for each in self._open.values() if each is not question])

    def reopen(self, question: Question) -> None:
        """Its answer did not get through."""
        self._answered.discard(question.key)

    def note_key(self, draft: str) -> None:
        """Before each key takes effect."""
        now = time.monotonic()
        if self._drawn_at is not None:
            self._seen |= now - max(self._drawn_at, self._last_key_at) >= READING_S
        if not draft:
            self._draft_is_answer = self._seen
        self._last_key_at = now

    def note_draft(self, draft: str, *, typed: bool) -> None:
        self._chosen, self.has_arrows = None, False
        self._draft_is_answer &= typed
        if self.current and self._draft_is_answer:
            for index, option in enumerate(self.current.options):
                if draft.lower() in (option.word, option.word[0]):
                    self._chosen = index

    def is_typed_answer(self, draft: str) -> bool:
        options = self.current.options if self.current and self._draft_is_answer else []
        return any(draft.lower() in (option.word, option.word[0]) for option in options)

    def move(self, step: int) -> None:
        drawn_s = time.monotonic() - self._drawn_at if self._drawn_at else 0
        if self.current and (self._seen or drawn_s >= READING_S):
            index = (-1 if self._chosen is None else self._chosen) + step
            self._chosen = None if index < 0 else index % len(self.current.options)

    def choice(self) -> tuple[Question, Option]:
        assert self.current is not None and self._chosen is not None
        return self.current, self.current.options[self._chosen]

    def rows(self, width: int, room: int, draft: str) -> list[Row]:
        if (question := self.current) is None:
            return []
        self._drawn_at = self._drawn_at or time.monotonic()
        count = f" (1 of {len(self._open)})" if len(self._open) > 1 else ""
        title = rows.wrapped(question.heading + count, "bold yellow", width)
        choices = []
        for index, option in enumerate(question.options):
            mark, style = ("❯ ", "bold cyan") if index == self._chosen else ("  ", "")
            parts = (style, f"{mark}{option.word:<7}"), (style or "dim", option.meaning)
            choices.append(rows.line(*parts, width=width))
        letters = "/".join(option.word[0] for option in question.options)
        how = "Choose with ↓" if draft else f"Choose with ↓ or {letters}"
        if draft and not self.has_arrows:
            how = "Your draft stays. Ctrl-T, choose with ↓"
        hint = "Enter confirms" if self.has_choice else f"{how}, then Enter"
        body = _body(question, width)
        most = max(min(MOST_SUBJECT_ROWS, room - len(title) - len(choices) - 4), 1)
        if len(body) > most:  # nothing is asked for that has not been shown whole
            if not self._printed:
                self._emit([[], *title, *body])
                self._printed = True
            body = [*body[: most - 1], rows.line(("yellow", "  … in full above"), width=width)]
        return [[], *title, *body, *choices, *rows.wrapped(hint, "dim", width, "  ")]

    def _replace(self, questions: list[Question]) -> None:
        before = self.current
        self._open = {}
        for question in questions:
            self._open.setdefault(question.key, question)
        if self.current is not before:
            self._chosen = self._drawn_at = None
            self._draft_is_answer = self._printed = self.has_arrows = False
            self._seen = bool(self.current and self.current.dismissible)  # it was just asked for


def _body(question: Question, width: int) -> list[Row]:
    found = []
    for line in literal(question.subject).split("\n") if question.subject else ():
        found += rows.folded(line, "bold", width, "  ", "")
    return found + (rows.wrapped(question.reason, "", width, "  ") if question.reason else [])
