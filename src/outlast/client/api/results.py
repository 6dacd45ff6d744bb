"""What the API answers with, where the host has no type of its own for it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from outlast.journal.events import Event, decode_event
from outlast.journal.summary import SessionInfo
from outlast.process.records import Exit
from outlast.workspace.review import FileDiff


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


class Diff(Struct, frozen=True):
    files: list[FileDiff]
    uncovered: dict[str, str]  # files of which no copy is kept, each with the reason

    def __str__(self) -> str:
        return "".join(file.diff for file in self.files)


class Merged(Struct, frozen=True):
    commit: str  # "" if there was nothing to merge
    branch: str
    into: str
    worktree: str
    files: list[str]


class TerminalInfo(Struct, frozen=True):
    id: str
    owner: str  # a session's id
    command: str
    cwd: str
    columns: int
    rows: int
    running: bool
    exit: Exit | None
    hides_input: bool  # it is asking for a password


class Screen(TerminalInfo, frozen=True):
    text: str


def as_info(fields: dict[str, Any]) -> SessionInfo:
    return msgspec.convert(fields, SessionInfo)


def as_event(fields: dict[str, Any]) -> Event:
    return decode_event(msgspec.json.encode(fields))
