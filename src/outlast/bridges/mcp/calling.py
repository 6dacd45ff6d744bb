"""One `tools/call`: waits for the result, and meanwhile reports progress and asks the user."""

import asyncio
import contextlib
import itertools
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from outlast.bridges.mcp import content
from outlast.bridges.mcp.guest import Guest, OpenCall
from outlast.bridges.questions import Question
from outlast.display import one_line
from outlast.errors import OutlastError

Json = dict[str, Any]
Context = ServerRequestContext[Any, Any]
Answer = types.CallToolResult | types.InputRequiredResult

PROGRESS_EVERY_S = 1
PATIENCE_S = 45  # for a question that was reported before: under the 60 s that clients often allow


class Calling:
    def __init__(self, guest: Guest, call: OpenCall, context: Context) -> None:
        self._guest, self._call, self._context = guest, call, context
        self._activity = ""

    async def attend(self, responses: types.InputResponses | None) -> Answer:
        wants_progress = (self._context.meta or {}).get("progress_token") is not None
        progress = asyncio.create_task(self._report_progress()) if wants_progress else None
        try:
            return await self._see_through(responses or {})
        finally:
            self._call.attended = False
            if progress:
                progress.cancel()

    async def _see_through(self, responses: types.InputResponses) -> Answer:
        guest, call = self._guest, self._call
        # The question that an earlier request for this call left open.
        question = next((Question(e, guest.name) for e in reversed(call.asked.values())), None)
        if question and (response := responses.get(str(question.seq))):
            if not await question.answer(guest.host, content.choice_in(response)):
                return await self._answer([content.held_up(question)], failed=True)
            question = None
        if question and not await self._is_open(question):
            question = None
        event = await guest.wait(call, PATIENCE_S if question else None)
        while event is None or event["type"] != "result":
            if event is None:  # still unanswered, unless it was answered and the call is slow
                if question and await self._is_open(question):
                    return await self._answer([content.held_up(question)], failed=True)
                event = await guest.wait(call)
                continue
            call.asked[event["seq"]] = event
            question = Question(event, guest.name)
            if self._can_elicit() and self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                request = types.ElicitRequest(params=content.form_for(question))
                return types.InputRequiredResult(input_requests={str(question.seq): request})
            if not (event := await self._elicit(question) if self._can_elicit() else None):
                return await self._answer([content.held_up(question)], failed=True)
        blocks = content.blocks_of(event) + [content.not_repeated(event)] * call.inherited
        return await self._answer(blocks, failed=event.get("failed", False), is_final=True)

    async def _answer(
        self, blocks: list[types.ContentBlock], *, failed: bool, is_final: bool = False
    ) -> types.CallToolResult:
        missed = await self._guest.missed()
        if handed := [call for call, _ in missed] + [self._call] * is_final:
            self._guest.handed(handed)
        late = [content.missed(call, result) for call, result in missed]
        return types.CallToolResult(content=[*blocks, *late], is_error=failed)

    async def _is_open(self, question: Question) -> bool:
        info = await self._guest.host.call("sessions.info", session=self._guest.id)
        return any(each["seq"] == question.seq for each in info["approvals"] + info["parked"])

    def _can_elicit(self) -> bool:
        capabilities = self._context.session.client_capabilities
        ways = capabilities.elicitation if capabilities else None
        return ways is not None and (ways.form is not None or ways.url is None)

    async def _elicit(self, question: Question) -> Json | None:
        """What comes next for the call, once somebody has answered, here or elsewhere."""
        form, context = content.form_for(question), self._context
        asking = asyncio.create_task(
            context.session.elicit_form(form.message, form.requested_schema, context.request_id)
        )
        waiting = asyncio.create_task(self._guest.wait(self._call))
        try:
            await asyncio.wait([asking, waiting], return_when=asyncio.FIRST_COMPLETED)
            if asking.done():
                try:
                    choice = content.choice_in(asking.result())
                except MCPError, ValidationError:
                    choice = None
                if not await question.answer(self._guest.host, choice):
                    return None
            return await waiting
        finally:
            asking.cancel()
            waiting.cancel()

    async def _report_progress(self) -> None:
        await asyncio.sleep(PROGRESS_EVERY_S)  # a quick call is never watched
        watching = asyncio.create_task(self._watch())
        try:
            for tick in itertools.count(1):
                message = self._activity or f"{self._call.tool} is running"
                await self._context.session.report_progress(tick, message=message)
                await asyncio.sleep(PROGRESS_EVERY_S)
        finally:
            watching.cancel()

    async def _watch(self) -> None:
        items = self._guest.host.follow(self._guest.id, None)
        async with contextlib.aclosing(items):
            with contextlib.suppress(OutlastError):  # the call itself reports it
                async for kind, item in items:
                    if kind == "live" and item["call"] == self._call.id and item["text"].strip():
                        self._activity = one_line(item["text"].strip().splitlines()[-1])
                    elif kind == "status" and item["state"] == "waiting":
                        self._activity = one_line(f"Waiting {item['detail']}")
                    elif kind == "status" and self._activity.startswith("Waiting "):
                        self._activity = ""
