"""Keeps the editor's permission requests in step with what a session is waiting for."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import acp
from acp import schema
from pydantic import ValidationError

from outlast.bridges.acp import calls
from outlast.bridges.questions import Question
from outlast.client.threads import AsyncConnection
from outlast.errors import OutlastError

Json = dict[str, Any]


class Permissions:
    def __init__(
        self,
        editor: acp.Client,
        host: AsyncConnection,
        session: str,
        on_unanswered: Callable[[Question], Awaitable[None]],
    ) -> None:
        self._editor, self._host, self._session = editor, host, session
        self._on_unanswered = on_unanswered
        self._asking: dict[int, asyncio.Task[None]] = {}

    def update(self, info: Json, open_calls: Mapping[str, schema.ToolKind]) -> None:
        """Ask what is new, and withdraw what was answered elsewhere."""
        pending = {event["seq"]: event for event in info["approvals"] + info["parked"]}
        for seq in self._asking.keys() - pending.keys():
            self._asking.pop(seq).cancel()
        for seq in sorted(pending.keys() - self._asking.keys()):
            question = Question(pending[seq], info["name"])
            is_own = question.session == self._session
            kind = open_calls.get(question.call or "") if is_own else None
            self._asking[seq] = asyncio.create_task(self._ask(question, kind))

    def ask_again(self) -> None:
        """The next `update` repeats the questions that were put off."""
        self._asking = {seq: task for seq, task in self._asking.items() if not task.done()}

    def close(self) -> None:
        while self._asking:
            self._asking.popitem()[1].cancel()

    async def _ask(self, question: Question, kind: schema.ToolKind | None) -> None:
        # A delegate's call, or a job's request for a domain, has no entry in the editor yet.
        is_shown = kind is not None
        call = question.call if is_shown and question.call else f"question-{question.seq}"
        # Given no kind, a client that answers by rule guesses one from the model's words.
        about = schema.ToolCallUpdate(
            tool_call_id=call,
            title=question.title,
            kind=kind or "other",
            content=[calls.verbatim(question.detail)] if question.detail else None,
        )
        options = [
            schema.PermissionOption(option_id=name, name=option.label, kind=option.kind)
            for name, option in question.options.items()
        ]
        with contextlib.suppress(ConnectionError):  # the editor has gone; the question stays
            if not is_shown:
                entry = calls.pending(call, question.title, kind="other")
                await self._editor.session_update(self._session, entry)
            try:
                response = await self._editor.request_permission(self._session, about, options)
                choice = getattr(response.outcome, "option_id", None)
                answered = await question.answer(self._host, choice)
            except acp.RequestError, ValidationError, OutlastError:
                answered = False
            finally:
                if not is_shown:
                    closed = calls.progress(call, status="completed")
                    await self._editor.session_update(self._session, closed)
            if not answered:
                await self._on_unanswered(question)
