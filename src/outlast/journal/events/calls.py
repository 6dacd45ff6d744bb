"""What happens to a tool call. `call` is always the id of its `ToolCall`."""

from typing import Any, Literal

from outlast.journal.events.base import Event
from outlast.messages import Image, ToolCall

# How a call is recovered: see agent/recovery.py.
Kind = Literal["read", "repeatable", "check", "file", "command", "journal", "wait", "remote"]
Choice = Literal["retry", "done", "skip"]


class Called(Event):
    """A call from a client. A model's calls are in its `Replied`."""

    request: ToolCall


class Intent(Event):
    call: str
    tool: str
    kind: Kind
    plan: Any = None
    attempt: int = 0


class Withdrawn(Event):
    """The call's intent was found to have had no effect, and no longer stands."""

    call: str


class Cancelled(Event):
    """The client that made the call no longer wants it."""

    call: str


class Result(Event):
    call: str
    tool: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    seen: dict[str, str] | None = None
    diff: str = ""
    exit_code: int | None = None
    detail: dict[str, Any] | None = None


class Asked(Event):
    """A request for a person's approval."""

    id: str
    kind: str  # command, path, domain or server
    subject: str
    reason: str = ""
    call: str | None = None
    action: str = ""  # the call that would get what is asked for, in a line


class Decided(Event):
    id: str
    allow: bool
    remember: bool = False
    note: str = ""


class Parked(Event):
    call: str
    tool: str
    evidence: str


class Resolved(Event):
    call: str
    choice: Choice
    note: str = ""
