"""An approval or a parked call, as something to put to a person."""

import contextlib
from typing import Any, Literal, NamedTuple

from outlast.client.threads import AsyncConnection
from outlast.display import inert, literal
from outlast.errors import Conflict, NotFound

Json = dict[str, Any]


class Option(NamedTuple):
    label: str
    kind: Literal["allow_once", "allow_always", "reject_once"]
    params: Json | None  # None: the question stays open


_ONCE = {"allow": Option("Allow", "allow_once", {"allow": True})}
_ALWAYS = {
    "always": Option(
        "Always allow in this project", "allow_always", {"allow": True, "remember": True}
    )
}
_LASTING = {"allow": Option("Allow in this project", "allow_always", {"allow": True})}
_DENY = {"deny": Option("Deny", "reject_once", {"allow": False})}
# A client that answers by rule takes the first option of a kind. That must never repeat an effect.
_WAYS_ON = {
    "skip": Option("Go on without it", "allow_once", {"choice": "skip"}),
    "later": Option("Leave it parked", "reject_once", None),
    "done": Option("It took effect", "allow_once", {"choice": "done"}),
    "retry": Option("Run it again", "allow_once", {"choice": "retry"}),
}


class Question:
    def __init__(self, event: Json, name: str) -> None:
        """`event` is an `Asked` or a `Parked`. `name` is the session that a person addresses."""
        self.seq: int = event["seq"]
        self.session: str = event["session"]
        self.call: str | None = event.get("call")
        if event["type"] == "parked":
            self.title = f"Nobody can tell whether this {event['tool']} call took effect"
            self.detail = inert(event["evidence"])
            self.options = _WAYS_ON
            self.commands = f"`outlast resolve {name}` with --retry, --done or --skip"
            self._method, self._about = "call.resolve", {"call": event["call"]}
            return
        self.title = f"Allow {event['kind']} {literal(event['subject'])}"
        self.detail = inert(event.get("reason", ""))
        is_remembered = event["kind"] in ("server", "domain")  # whatever the answer says
        self.options = (_LASTING if is_remembered else _ONCE | _ALWAYS) | _DENY
        which = f"{name} {event['id']}"
        self.commands = f"`outlast approve {which}` or `outlast deny {which}`"
        self._method, self._about = "call.decide", {"approval": event["id"]}

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.detail}".strip()

    async def answer(self, host: AsyncConnection, choice: object) -> bool:
        """False if that is no answer, and the question stays open."""
        option = self.options.get(str(choice))
        if option is None or option.params is None:
            return False
        with contextlib.suppress(NotFound, Conflict):  # it was answered elsewhere
            await host.call(self._method, session=self.session, **self._about, **option.params)
        return True
