"""What a tool is. The loop in agent/calls.py is the only caller."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from outlast.agent.recovery import Action
from outlast.agent.recovery import Evidence as Evidence
from outlast.errors import ToolError
from outlast.journal.events import Kind
from outlast.messages import Image, ToolSpec, check_numbers

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.agent.state import PendingCall

# The most that one result shows the model.
LIMIT_BYTES = 50_000
LIMIT_LINES = 2_000


class Unknowable(Exception):
    """Nobody can tell whether the effect happened. The call parks, with this as its evidence."""


class Arguments(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A tool's arguments. Describe a field with `Annotated[..., msgspec.Meta(description=...)]`."""

    def __post_init__(self) -> None:
        check_numbers(self)


class Outcome(msgspec.Struct):
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    seen: dict[str, str] | None = None  # path -> the version now known to the session ("": none)
    diff: str = ""  # for front ends; the model does not see it
    exit_code: int | None = None
    detail: dict[str, Any] | None = None  # for front ends too


class Call:
    """One call on its way to a result."""

    def __init__(self, session: Session, pending: PendingCall) -> None:
        self.session = session
        self.pending = pending
        self.id = pending.request.id
        self.action: Action = "run"  # what recovery decided, for `perform` to read
        self.untouched = False  # it is known to have had no effect yet
        self.shown = ""  # the end of its live output, for a client that joins late
        self.prepared: Any = None  # from `prepare` to `perform`, for what must not be stored
        self.resources = contextlib.ExitStack()  # closed right after the result is appended

    @property
    def key(self) -> str:
        """Names this attempt in the whole home, through restarts. Safe as a file name."""
        return f"{self.session.id}-{self.pending.place}-{self.pending.attempt}"

    def on_result(self, release: Callable[[], object]) -> None:
        self.resources.callback(release)


class Tool[Args, Plan]:
    """`prepare`, then the intent is committed with the plan, then `perform`.

    An `OutlastError` from either becomes a failed result. `prepare` can be cancelled at any
    `await`; so can `perform` for the kinds read, repeatable, wait and remote. Other kinds run to
    their end, and use `session.interruptible()` around whatever may be cut short.
    """

    name: str
    description: str
    arguments: type[Args]
    plan: type[Plan] | None = None  # None: the plan is the arguments, and is not stored twice
    kind: Kind
    parallel = False  # may run beside the parallel calls next to it in one reply

    @functools.cached_property
    def spec(self) -> ToolSpec:
        (reference,), models = msgspec.json.schema_components([self.arguments])
        schema = models[reference["$ref"].rpartition("/")[2]]
        properties = {name: _plain(field) for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema["required"]}
        return ToolSpec(self.name, self.description, parameters)

    def parse(self, text: str) -> Args:
        try:
            fields = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
            # Models send null for what they mean to leave out, and numbers as strings.
            given = {name: value for name, value in fields.items() if value is not None}
            return msgspec.convert(given, self.arguments, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            names = ", ".join(self.spec.parameters.get("properties", ()))
            raise ToolError(
                f"Bad arguments: {error}. Call {self.name} again with a JSON object of: {names}."
            ) from None

    def kind_of(self, plan: Plan) -> Kind:
        return self.kind

    async def prepare(self, call: Call, args: Args) -> Plan:
        """Check, ask and wait, with no outside effect. Events recorded last join the intent."""
        return args  # type: ignore[return-value]

    async def perform(self, call: Call, plan: Plan) -> Outcome:
        """Act. Events recorded after the last `await` are committed with the result."""
        raise NotImplementedError

    def reclaim(self, call: Call, plan: Plan) -> None:
        """At a host's start, before any session runs: take back what `prepare` had taken."""

    async def examine(self, call: Call, plan: Plan) -> Evidence:
        """After a crash: what the disk says of this attempt."""
        return Evidence("unknown")


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """Without null and defaults: shorter, and within what every provider accepts."""
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        field = {name: value for name, value in field.items() if name != "anyOf"} | choices[0]
    if "enum" in field:
        field = {"type": "string"} | field
    return {name: value for name, value in field.items() if name != "default"}
