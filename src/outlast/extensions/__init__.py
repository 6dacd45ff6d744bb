"""Tools from outside Outlast: MCP servers, and the user's own Python functions."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.tools.base import Tool


async def load_tools(session: "Session") -> "list[Tool]":
    return []


async def release(session: "Session") -> None:
    pass
