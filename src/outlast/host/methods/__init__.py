"""The host's methods. `area.name` is `async def name(host, params)` in the module `area`.

`params` is annotated with a subclass of `Params`; a third argument, if there is one, gets the
client's `Peer`. A parameter called `session` may be a name or an id prefix, and arrives as the id.
Each method is marked with what it does:

- `@query` reads, and resumes nothing. It is cancelled if its client leaves.
- `@repeatable` wakes the host and is harmless twice. It too is cancelled if its client leaves.
- `@change` happens once per request id. It records its events after its last `await`, so that
  they are committed with its answer.
"""

import importlib
import re
from annotationlib import Format, get_annotations
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from outlast.errors import UsageError
from outlast.messages import check_numbers

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host
    from outlast.host.server import Peer

Handler = Callable[..., Awaitable[object]]
Effect = Literal["query", "repeatable", "change"]


class Params(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    def __post_init__(self) -> None:
        check_numbers(self)


class SessionParams(Params):
    session: str


class Method:
    def __init__(self, handler: Handler, effect: Effect) -> None:
        self.handler = handler
        self.effect = effect
        # `Host` and `Peer` are imported only for the type checker.
        annotations: dict[str, Any] = get_annotations(handler, format=Format.FORWARDREF)
        self._params: type[Params] = annotations[handler.__code__.co_varnames[1]]

    async def call(self, host: Host, peer: Peer, fields: dict[str, Any]) -> object:
        if isinstance(reference := fields.get("session"), str):
            fields = fields | {"session": host.sessions.find(reference, peer.folder)}
        try:
            params = msgspec.convert(fields, self._params)
        except msgspec.ValidationError as error:
            raise UsageError(f"Bad request: {error}") from None
        if self.handler.__code__.co_argcount == 3:
            return await self.handler(host, params, peer)
        return await self.handler(host, params)


def query(handler: Handler) -> Method:
    return Method(handler, "query")


def repeatable(handler: Handler) -> Method:
    return Method(handler, "repeatable")


def change(handler: Handler) -> Method:
    return Method(handler, "change")


def find(name: str) -> Method:
    """A name that Python reserves, such as `list`, is written with a trailing underscore."""
    if parts := re.fullmatch(r"([a-z]+)\.([a-z_]+)", name):
        module = f"{__name__}.{parts[1]}"
        try:
            members = vars(importlib.import_module(module))
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
        else:
            if isinstance(method := members.get(parts[2]) or members.get(f"{parts[2]}_"), Method):
                return method
    raise UsageError(f"The host has no method {name[:80]!r}. Run `outlast host refresh`.")
