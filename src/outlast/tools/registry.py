"""Which tools a session has. Each built-in module exposes its tool as `TOOL`."""

import functools
import importlib
from typing import TYPE_CHECKING, Any

from outlast import extensions
from outlast.tools.base import Tool

if TYPE_CHECKING:
    from outlast.agent.session import Session

FOR_MODELS = (
    "read",
    "write",
    "edit",
    "search",
    "shell",
    "check",
    "job",
    "terminal",
    "send",
    "team",
    "delegate",
    "spawn",
)
BUILT_IN = (*FOR_MODELS, "exec")
_NOT_FOR_GUESTS = ("delegate", "spawn")  # a guest has no model for a child to inherit


@functools.cache
def _load(name: str) -> Tool[Any, Any]:
    tool: Tool[Any, Any] = importlib.import_module(f"outlast.tools.{name}").TOOL
    return tool


def built_in(name: str) -> Tool[Any, Any] | None:
    return _load(name) if name in BUILT_IN else None


async def tools_of(session: Session) -> dict[str, Tool[Any, Any]]:
    if session.tools is None:
        role, allowed = session.state.created.role, session.settings.tools
        if role == "exec":
            tools = [_load("exec")]
        elif role == "guest":
            tools = [_load(name) for name in FOR_MODELS if name not in _NOT_FOR_GUESTS]
        else:
            tools = [*map(_load, FOR_MODELS), *await extensions.load_tools(session)]
        if role == "delegate":  # a peer would outlive the bounds that it was given
            tools.remove(_load("spawn"))
        session.tools = {t.name: t for t in tools if allowed is None or t.name in allowed}
    return session.tools
