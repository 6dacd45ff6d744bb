"""What happens to a session and its conversation."""

from typing import Any, Literal

from msgspec import Struct

from outlast.journal.events.base import Event
from outlast.messages import Block, Endpoint, Image, Message, ToolSpec, Usage

# A guest is another agent that calls tools through a bridge; it and `exec` have no model here.
Role = Literal["agent", "delegate", "peer", "guest", "exec"]
SandboxMode = Literal["read-only", "workspace-write", "off"]
Hold = Literal["paused", "suspended", "stopped", "archived"]
TurnOutcome = Literal["done", "failed", "interrupted"]


class Settings(Struct, frozen=True, omit_defaults=True):
    workspace: str
    identity: str  # of the folder, to recognise it after a move
    project: str
    sandbox: SandboxMode
    backend: str
    endpoint: Endpoint | None = None
    step_limit: int | None = None  # the session pauses when its totals reach these
    cost_limit_usd: float | None = None
    tools: tuple[str, ...] | None = None  # None: all


class Created(Event):
    name: str
    role: Role
    settings: Settings
    parent: str | None = None
    origin: str | None = None  # for a session in a worktree: the folder that it was made from
    key: str | None = None

    def lookup_key(self) -> str | None:
        return self.key


class Configured(Event):
    settings: Settings


class EnvironmentSet(Event):
    """What the session's commands get. It holds no secrets and is not sent to clients."""

    env: dict[str, str]
    withheld: tuple[str, ...] = ()  # the names of the secrets that output is redacted of


class Prompted(Event):
    """Stored so that the prompt's prefix stays the same through a restart."""

    system: str
    tools: tuple[ToolSpec, ...]


class Inherited(Event):
    source: str
    messages: tuple[Message, ...]
    seen: dict[str, str]


class Queued(Event):
    """A message in the session's inbox. Its `seq` is its id."""

    sender: Literal["user", "peer", "runtime"]
    text: str
    images: tuple[Image, ...] = ()
    wake: bool = True
    from_session: str = ""
    from_name: str = ""
    chain: int = 0  # wake-ups between sessions since a person last spoke
    answers: int = 0  # the recipient's last message that the sender had read
    awaited: bool = False  # the sender sleeps until the reply


class Delivered(Event):
    """These messages entered the context."""

    messages: tuple[int, ...]


class Replied(Event):
    step: int
    model: str
    blocks: tuple[Block, ...]
    usage: Usage
    cost_usd: float | None = None


class CompactionAsked(Event):
    focus: str = ""


class Compacted(Event):
    """The context becomes `summary` and its last `kept` messages, each cut to `clip_chars`."""

    summary: str
    kept: int
    clip_chars: int
    usage: Usage
    cost_usd: float | None = None
    window_tokens: int | None = None  # learned from an overflow


class ImagesDropped(Event):
    reason: str


class Charged(Event):
    """What a child, or a piece of its own summary, cost this session."""

    child: str
    usage: Usage
    cost_usd: float


class Noted(Event):
    """A line for the person. The model does not see it."""

    text: str


class Interrupted(Event):
    pass


class TurnEnded(Event):
    outcome: TurnOutcome
    text: str = ""  # the answer, or why there is none


class Held(Event):
    hold: Hold
    reason: str = ""
    force: bool = False


class Resumed(Event):
    retry: bool = False  # take up a turn that failed or was interrupted


class Started(Event):
    """Something that goes on between turns and is watched until it ends, across restarts."""

    id: str
    kind: str  # job, terminal, timer or delegate
    label: str
    detail: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it

    def lookup_key(self) -> str:
        return f"watch:{self.id}"


class Ended(Event):
    id: str
    summary: str = ""
    exit_code: int | None = None

    def lookup_key(self) -> str:
        return f"watch:{self.id}"


class JobRead(Event):
    """The model has been given a job's output up to this offset."""

    id: str
    offset: int


class HostStarted(Event):
    pid: int
    version: str
    after_crash: bool


class HostStopped(Event):
    reason: str


class Answered(Event):
    """The outcome of a client's request, which a retry gets again."""

    request: str
    digest: str
    response: Any = None

    def lookup_key(self) -> str:
        return f"request:{self.request}"
