"""A session at a glance: what `ls` shows, kept beside the events so that listing replays none."""

from typing import Literal

from msgspec import Struct

from outlast.journal.events import Asked, Parked, Role, SandboxMode, Started, TurnOutcome
from outlast.journal.events.mail import Mailed
from outlast.messages import Usage

State = Literal[
    "working", "waiting", "idle", "parked", "paused", "suspended", "stopped", "archived"
]


class SessionInfo(Struct, kw_only=True):
    id: str
    name: str
    role: Role
    parent: str | None
    workspace: str
    identity: str
    project: str
    origin: str | None
    state: State
    detail: str  # what it waits for, or why it is held
    needs_key: str | None  # the variable that a client must supply
    outcome: TurnOutcome | None  # of its last turn
    answer: str  # the start of that turn's text; `TurnEnded` has all of it
    task: str
    last_action: str
    changed_files: list[str]
    model: str | None
    sandbox: SandboxMode
    backend: str
    steps: int
    usage: Usage
    cost_usd: float | None
    context_tokens: int
    context_window: int | None
    queued: int
    unread: list[Mailed]  # its mail to the user
    conflicts: list[str]  # paths whose last write met somebody else's change
    approvals: list[Asked]  # these two include its delegates'
    parked: list[Parked]
    running: list[Started]
    created: float
    updated: float
    seq: int
