"""One session, open in the editor. It is followed between prompts: a job or mail may wake it."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import acp
from acp import schema

from outlast.bridges.acp.permissions import Permissions
from outlast.bridges.acp.updates import Translator, Update, remark
from outlast.bridges.questions import Question
from outlast.client.credentials import call_with_keys
from outlast.client.threads import AsyncConnection
from outlast.client.turns import supply_stored_key
from outlast.display import way_on
from outlast.errors import MissingKey, OutlastError, TurnFailed
from outlast.sandbox.notices import notice

Json = dict[str, Any]

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Prompt:
    message: int
    delivered: bool = False
    cancelled: bool = False
    outcome: asyncio.Future[schema.StopReason | OutlastError] = field(
        default_factory=asyncio.Future
    )


class Thread:
    def __init__(
        self, editor: acp.Client, host: AsyncConnection, info: Json, env: dict[str, str]
    ) -> None:
        self.id: str = info["id"]
        self.env = env
        self._warning = notice(info["backend"])  # said with the next prompt
        self._editor, self._host, self._root = editor, host, info["workspace"]
        self._translator = Translator(info)
        self._permissions = Permissions(editor, host, self.id, self._put_off)
        self._prompts: list[_Prompt] = []
        self._after = 0
        self._follower: asyncio.Task[None] | None = None
        self._sending = asyncio.Lock()  # events wait until a message is known as the editor's own

    async def replay(self) -> None:
        """Send the history so far."""
        events = self._host.stream(lambda connection: connection.history(self.id))
        async with contextlib.aclosing(events):
            async for event in events:
                await self._take_event(event)

    def follow(self, after: int = 0) -> None:
        self._after = max(self._after, after)
        if self._follower is None or self._follower.done():
            self._follower = asyncio.create_task(self._follow())

    def close(self) -> None:
        """The session goes on."""
        self._permissions.close()
        self._settle(self._prompts, "cancelled")
        if self._follower:
            self._follower.cancel()

    async def prompt(
        self, text: str, images: list[dict[str, str]], limits: Json
    ) -> schema.StopReason:
        params = {"session": self.id, "workspace": self._root, "task": text, "images": images}
        params |= limits
        async with self._sending:
            sent = await self._host.run(
                lambda connection: call_with_keys(
                    connection, "session.start", attended=True, env=self.env, **params
                )
            )
            self._prompts.append(prompt := _Prompt(sent["message"]))
            self._translator.own_messages.add(prompt.message)
            self._permissions.ask_again()
            if warning := self._warning:
                self._warning = ""
                await self._send([remark(warning)])
        self.follow()
        if isinstance(outcome := await prompt.outcome, OutlastError):
            raise outcome
        return outcome

    async def cancel(self) -> None:
        # At once, since the editor now dismisses its permission requests; and again under the
        # lock, for a prompt that is still being sent.
        self._mark_cancelled()
        async with self._sending:
            cancelled = self._mark_cancelled()
        await self._host.call("turn.interrupt", session=self.id)
        info = await self._host.call("turn.halted", session=self.id)
        # A message that was still queued would start the next turn. A newer prompt's should.
        is_queued = any(not prompt.delivered for prompt in cancelled if not prompt.outcome.done())
        async with self._sending:
            if is_queued and info["state"] != "idle" and all(p.cancelled for p in self._prompts):
                await self._host.call("turn.interrupt", session=self.id)

    def _mark_cancelled(self) -> list[_Prompt]:
        for prompt in self._prompts:
            prompt.cancelled = True
        return list(self._prompts)

    async def _follow(self) -> None:
        items = self._host.follow(self.id, self._after, env=self.env)
        try:
            async with contextlib.aclosing(items):
                async for kind, content in items:
                    async with self._sending:
                        await self._take(kind, content)
        except OutlastError as error:  # the next prompt follows on from here
            self._translator.restart()
            self._settle(self._prompts, error)
        except ConnectionError:  # the editor has gone
            return
        except Exception as error:  # a fault of ours must not leave a prompt waiting for ever
            log.exception("Following %s failed", self.id)
            words = f"The session goes on, but showing it failed: {error!r}. See `outlast log`."
            self._settle(self._prompts, OutlastError(words))

    async def _take(self, kind: str, content: Any) -> None:
        if kind == "event":
            await self._take_event(content)
        elif kind == "live":
            await self._send(self._translator.live(content))
        elif kind == "status":
            await self._take_status(content)
        elif kind == "reconnecting":
            self._translator.restart()

    async def _take_event(self, event: Json) -> None:
        self._after = event["seq"]
        if event["type"] == "delivered":
            for prompt in self._prompts:
                prompt.delivered |= prompt.message in event["messages"]
        answered = [prompt for prompt in self._prompts if prompt.delivered]
        await self._send(self._translator.event(event, is_awaited=bool(answered)))
        if event["type"] != "turn_ended":
            return
        if event["outcome"] == "failed":
            self._settle(answered, TurnFailed(event.get("text", "")))
            return
        # Usage belongs to the turn, and a client may stop listening when that ends.
        if answered:
            info = await self._host.call("sessions.info", session=self.id)
            await self._send(self._translator.status(info))
        self._settle(answered, "end_turn" if event["outcome"] == "done" else "cancelled")

    async def _take_status(self, info: Json) -> None:
        await self._send(self._translator.status(info))
        self._permissions.update(info, self._translator.kinds)
        waiting = [prompt for prompt in self._prompts if prompt.message <= info["seq"]]
        if info["needs_key"]:
            if not await self._host.run(lambda each: supply_stored_key(each, info, self.env)):
                self._settle(waiting, MissingKey(way_on(info)))
        elif waiting and info["state"] not in ("working", "waiting") and not info["parked"]:
            if info["state"] == "parked":  # a hold has been remarked on already
                await self._send([remark(way_on(info))])
            self._settle(waiting, "max_turn_requests" if info["state"] == "paused" else "end_turn")

    async def _put_off(self, question: Question) -> None:
        if not any(prompt.cancelled for prompt in self._prompts):
            words = "Still waiting for you. Send a message to be asked again, or run"
            await self._send([remark(f"{words} {question.commands}.")])
            self._settle(self._prompts, "end_turn")

    def _settle(self, prompts: list[_Prompt], outcome: schema.StopReason | OutlastError) -> None:
        for prompt in list(prompts):
            self._prompts.remove(prompt)
            if not prompt.outcome.done():
                prompt.outcome.set_result("cancelled" if prompt.cancelled else outcome)

    async def _send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            await self._editor.session_update(self.id, update)
