"""What the API answers with, where the host has no type of its own for it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from outlast.journal.events import Event, decode_event
from outlast.journal.summary import SessionInfo


class Live(Struct, frozen=True):
    """Text that is not stored. After a `reset`, the reply's text and reasoning so far are void."""

    kind: Literal["text", "reasoning", "reset", "output", "notice"]
    text: str = ""
    call: str | None = None  # whose output it is


class Completed(Struct, frozen=True):
    exit_code: int
    stdout: bytes
    stderr: bytes
    note: str  # Outlast's own words: a timeout, a denial, another session's work put back
    session: str  # for `diff` and `undo`

    @property
    def text(self) -> str:
        """`stdout` and then `stderr`, read as UTF-8."""
        return (self.stdout + self.stderr).decode(errors="replace")


class Merged(Struct, frozen=True):
    commit: str  # "" if there was nothing to merge
    branch: str
    into: str
    worktree: str
    files: list[str]


def as_info(fields: dict[str, Any]) -> SessionInfo:
    return msgspec.convert(fields, SessionInfo)


def as_event(fields: dict[str, Any]) -> Event:
    return decode_event(msgspec.json.encode(fields))
