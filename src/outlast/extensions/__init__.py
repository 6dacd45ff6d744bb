"""Tools from outside Outlast: MCP servers, and the user's own Python functions.

from outlast.extensions import tool

@tool(recovery="repeat")
def word_count(text: str) -> int:
    "Count the words in a text."
    return len(text.split())
"""

from typing import TYPE_CHECKING, Any

from outlast.errors import ToolError
from outlast.extensions.marking import tool

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.extensions.toolset import Toolset
    from outlast.tools.base import Tool

__all__ = ["ToolError", "load_tools", "release", "tool"]

_toolsets: dict[str, Toolset] = {}


async def load_tools(session: Session) -> list[Tool[Any, Any]]:
    """The session's outside tools. Whatever cannot be had is left out, and the user is told."""
    from outlast.environment import EDITOR_SERVERS
    from outlast.extensions.sources import function_sources, mcp_sources

    functions, problems = function_sources(session.home, session.config, session.env)
    from_editor = session.secrets.get(EDITOR_SERVERS, "")
    servers, more_problems = mcp_sources(session.home, session.root, session.config, from_editor)
    sources, problems = functions + servers, problems + more_problems
    if session.id not in _toolsets or _toolsets[session.id].session is not session:
        if not (sources or problems):
            return []
        from outlast.extensions.toolset import Toolset

        _toolsets[session.id] = Toolset(session)
    return await _toolsets[session.id].load(sources, problems)


async def release(session: Session) -> None:
    """For a session that is stopped or put away."""
    _toolsets.pop(session.id, None)
    await end_servers(session)


async def end_servers(session: Session, only: str | None = None) -> None:
    """The journal names them, so those that an earlier host started are ended too."""
    from outlast.journal.events.extensions import ServerLaunched

    launched = session.journal.read(key=f"servers:{session.id}", types=[ServerLaunched])
    # A server is ended before its successor starts, so only the latest can be running.
    for name, launch in {event.name: event.launch for event in launched}.items():
        if only in (None, name):
            await session.runtime.keeper.end(launch)
            session.runtime.keeper.drop(launch)
