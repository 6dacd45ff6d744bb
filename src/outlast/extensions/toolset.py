"""A session's outside tools: which sources it may use, and what the user is told of the rest."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, Any

from outlast.errors import ToolError
from outlast.extensions import content, trust
from outlast.extensions.calls import FunctionTool, McpTool
from outlast.extensions.channel import Closed
from outlast.extensions.definitions import Declared
from outlast.extensions.server import Server
from outlast.extensions.sources import OWN_TOOLS, Source, digest_of
from outlast.journal.events import Noted
from outlast.tools.base import Tool
from outlast.tools.registry import BUILT_IN

if TYPE_CHECKING:
    from outlast.agent.session import Session

# Chat Completions takes 128 tools in all.
TOOL_LIMIT = 128 - 16


class Toolset:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.servers: dict[str, Server] = {}
        self._failed: set[str] = set()
        self._told: set[str] = set()

    async def load(self, sources: list[Source], problems: list[str]) -> list[Tool[Any, Any]]:
        self._tell(problems)
        allowed = [source for source in sources if await self._is_trusted(source)]
        for name in self.servers.keys() - {source.name for source in allowed}:
            await self.servers.pop(name).stop()
        servers = [self._server(source) for source in allowed]
        # With calls open, a new host goes on with the tools that the model was shown.
        if not self.session.state.calls:
            await self._bring_up_to_date(servers)
            servers = [server for server in servers if server.knows_its_tools]
        return self._tools(servers)

    def _server(self, source: Source) -> Server:
        if source.name not in self.servers:
            self.servers[source.name] = Server(self.session, source)
        self.servers[source.name].source = source
        return self.servers[source.name]

    async def _is_trusted(self, source: Source) -> bool:
        session = self.session
        verdict = trust.verdict(session.journal, session.project, source)
        if verdict is not None:
            return verdict
        assert isinstance(source.origin, Declared)
        subject = trust.subject(source)
        is_pending = any(asked.subject == subject for asked in session.state.approvals.values())
        if session.state.calls or not (is_pending or session.attended):
            self._tell(
                [
                    f"Going on without the MCP server {source.name}: you have not trusted its "
                    f"definition in {source.origin.path}. `outlast trust` shows it and asks."
                ]
            )
            return False
        reason = f"{source.origin.path} asks for this MCP server. Your answer is remembered."
        with session.interruptible(on_hold=True):
            decision = await session.approval("server", subject, reason)
        if decision.seq:  # else it was withdrawn, not answered
            session.record(trust.judged(session.project, source, trusted=decision.allow))
        return decision.allow

    async def _bring_up_to_date(self, servers: list[Server]) -> None:
        stale = [
            server
            for server in servers
            if (server.channel and server.channel.tools_changed)
            or not (server.knows_its_tools or self._attempt(server) in self._failed)
        ]
        if stale:
            names = ", ".join(server.source.name or "your own tools" for server in stale)
            with (
                self.session.interruptible(on_hold=True),
                self.session.waiting(f"{names} to start"),
            ):
                await asyncio.gather(*map(self._update, stale))

    async def _update(self, server: Server) -> None:
        try:
            channel = await server.connect()
        except ToolError as error:
            self._failed.add(self._attempt(server))
            self._tell([str(error)])
            return
        if channel.tools_changed:
            with contextlib.suppress(Closed, TimeoutError, ToolError):  # the old list stands
                await server.list_again(channel)
        self._tell(server.problems)

    def _attempt(self, server: Server) -> str:
        """A server that failed is tried again only when something that it depends on changes."""
        session = self.session
        return digest_of(
            server.source, session.settings.sandbox, session.config, session.env, session.secrets
        )

    def _tools(self, servers: list[Server]) -> list[Tool[Any, Any]]:
        tools: list[Tool[Any, Any]] = []
        disabled = self.session.config.tools.disabled
        for server in servers:
            if server.listed is None:
                continue
            kind = FunctionTool if server.source.name == OWN_TOOLS else McpTool
            # Said once, with the first tool, where no compaction can drop it.
            instructions = server.listed.instructions
            for offer in server.listed.offers:
                tool = kind(server, offer, instructions)
                if tool.name in BUILT_IN or any(tool.name == other.name for other in tools):
                    self._tell([f"The tool {tool.name} was left out: another has that name."])
                elif len(tools) == TOOL_LIMIT:
                    self._tell(
                        [
                            f"Only the first {TOOL_LIMIT} outside tools are offered. Choose with "
                            "`outlast config set tools.disabled 'mcp__SERVER__PATTERN*'`."
                        ]
                    )
                elif not content.matches(tool.name, disabled):
                    tools.append(tool)
                    instructions = ""
        return tools

    def _tell(self, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self._told:
                self._told.add(problem)
                self.session.record(Noted(self.session.redact(problem)))
