"""The MCP servers that an editor asks a session to use."""

import json
from collections.abc import Sequence
from typing import Any

from acp import schema

from outlast.client.connection import environment
from outlast.environment import EDITOR_SERVERS
from outlast.errors import UsageError


def environment_with(servers: Sequence[Any] | None) -> dict[str, str]:
    """This process's environment, and in it the servers as a secret: the host never stores them."""
    table = {server.name: _entry(server) for server in servers or ()}
    return environment() | ({EDITOR_SERVERS: json.dumps({"mcpServers": table})} if table else {})


def _entry(server: Any) -> dict[str, object]:
    if isinstance(server, schema.McpServerStdio):
        env = {each.name: each.value for each in server.env}
        return {"command": server.command, "args": server.args, "env": env}
    if server.type not in ("http", "sse"):
        raise UsageError(f"The MCP server {server.name!r} must use stdio, http or sse.")
    headers = {each.name: each.value for each in server.headers}
    return {"type": server.type, "url": server.url, "headers": headers}
