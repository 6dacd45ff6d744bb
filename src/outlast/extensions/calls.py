"""Calls to MCP servers and to the user's own functions, and how each recovers."""

import asyncio
from typing import Any

import msgspec

from outlast.agent.interruption import Interruption
from outlast.errors import ToolError
from outlast.extensions import content
from outlast.extensions.channel import Channel, Closed, Rejected
from outlast.extensions.server import Server, how_it_ended
from outlast.faults import fault_point
from outlast.journal.events import Kind
from outlast.journal.events.extensions import Offer
from outlast.messages import ToolSpec
from outlast.tools.base import Call, Evidence, Outcome, Tool, Unknowable

_MAYBE = "It may or may not have taken effect: check before you repeat it."


class Sent(msgspec.Struct):
    launch: str  # the process that is asked
    request: str  # names the call through every attempt at it


class McpTool(Tool[dict[str, Any], Sent]):
    plan = Sent

    def __init__(self, server: Server, offer: Offer, instructions: str = "") -> None:
        self.server, self.offer = server, offer
        self.name = content.public_name(server.source.name, offer.name)
        self.description = offer.description
        if instructions:
            self.description += f"\n\nAbout all of {server.source.name}'s tools:\n{instructions}"
        self.spec = ToolSpec(self.name, self.description, offer.schema)
        self.kind = self._kind()

    def _kind(self) -> Kind:
        # A server's own hints do not count: only the user can say that a repeat is harmless.
        patterns = self.server.source.grants.repeatable
        return "repeatable" if content.matches(self.offer.name, patterns) else "remote"

    def parse(self, text: str) -> dict[str, Any]:
        try:
            return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(f"Bad arguments: {error}. Give {self.name} a JSON object.") from None

    async def prepare(self, call: Call, args: dict[str, Any]) -> Sent:
        server, settings = self.server, call.session.settings
        is_held_back = server.source.is_confined and settings.backend != "approvals"
        if settings.sandbox == "read-only" and not (is_held_back or self.offer.read_only):
            raise ToolError(f"The session is read-only, and {self.name} may change things.")
        call.prepared = await server.connect()
        await call.session.workspace.accept()  # earlier edits are the user's, not this call's
        assert server.listed is not None
        return Sent(server.listed.launch, call.key)

    async def perform(self, call: Call, plan: Sent) -> Outcome:
        session = call.session
        channel = call.prepared or await self.server.connect()
        assert self.server.listed is not None
        launch = self.server.listed.launch
        secrets = self.server.secrets
        timeout_s = self.offer.timeout_s or self.server.source.grants.timeout_s
        params = {"name": self.offer.name, "arguments": self.parse(call.pending.request.arguments)}
        session.workspace.job_started(session.id, plan.request, self.name)
        try:
            fault_point("extensions.call.before")
            async with asyncio.timeout(timeout_s):
                reply = await self._ask(call, channel, params, plan)
            fault_point("extensions.call.after")
        except Rejected as error:
            return Outcome(
                content.present(f"The server answered with an error: {error}", secrets), failed=True
            )
        except TimeoutError:
            await self._give_up()
            return Outcome(f"No answer came in {timeout_s:g} s. {_MAYBE}", failed=True)
        except Closed:
            return await self._after_death(call, plan, launch)
        finally:
            await session.workspace.job_ended(session.id, plan.request)
        if channel.tools_changed:
            session.prompted_for = None
        return content.to_outcome(reply, secrets)

    async def examine(self, call: Call, plan: Sent) -> Evidence:
        if self.kind == "repeatable":
            return Evidence("unknown")
        source = self.server.source
        command = source.command_to_set("repeatable", *source.grants.repeatable, self.offer.name)
        return Evidence(
            "unknown",
            f"It was sent to the MCP server {source.name}, and no answer was recorded. If this "
            f"tool is safe to repeat, {command} spares you the question.",
        )

    async def _ask(
        self, call: Call, channel: Channel, params: dict[str, Any], plan: Sent
    ) -> dict[str, Any]:
        return await channel.request("tools/call", params)

    async def _give_up(self) -> None:
        """The channel has already told the server that the call is cancelled."""

    async def _after_death(self, call: Call, plan: Sent, launch: str) -> Outcome:
        exit = await call.session.runtime.keeper.wait(launch)
        what = f"{self.server.source.label} {how_it_ended(exit)} during the call."
        if exit is None or exit.ended:  # it went with the keeper, which is a crash of Outlast's
            if self.kind != "repeatable" or call.action == "repeat":
                raise Unknowable(what)
            call.action, call.prepared = "repeat", None
            return await self.perform(call, plan)
        return Outcome(f"{what} {_MAYBE}{self.server.last_words(launch)}", failed=True)


class FunctionTool(McpTool):
    """The worker runs each request once, so asking it again is how a call is adopted."""

    def _kind(self) -> Kind:
        return "repeatable" if self.offer.repeatable else "command"

    async def examine(self, call: Call, plan: Sent) -> Evidence:
        if self.kind == "repeatable":
            return Evidence("unknown")
        listed = self.server.listed
        call.prepared = listed and listed.launch == plan.launch and await self.server.attach()
        if call.prepared:
            return Evidence("running")
        return Evidence("lost", "It had started, and the process that ran it is gone.")

    async def _ask(
        self, call: Call, channel: Channel, params: dict[str, Any], plan: Sent
    ) -> dict[str, Any]:
        try:
            with call.session.interruptible():
                return await channel.request("tools/call", params, plan.request)
        except Interruption, asyncio.CancelledError:
            if call.session.state.interrupting:
                await self._give_up()
            raise

    async def _give_up(self) -> None:
        await self.server.stop()  # nothing else stops a Python function
