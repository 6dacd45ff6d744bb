"""The chat's side of one session: following it, and sending to it. It starts with a message."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from typing import Any

from outlast.chat import status
from outlast.chat.attachments import Attached
from outlast.chat.screen import Screen
from outlast.chat.timeline import Timeline
from outlast.chat.turns import ChangingTurns, Requests
from outlast.client.credentials import call_with_keys
from outlast.client.threads import AsyncConnection
from outlast.client.turns import supply_stored_key
from outlast.errors import UsageError
from outlast.sandbox.notices import notice

Json = dict[str, Any]
Spawn = Callable[[Coroutine[Any, Any, object]], asyncio.Task[None]]

RECENT_EVENTS = 200
LONG_TURN_S = 30  # the user has likely looked away, so its end rings the bell


class Conversation:
    def __init__(
        self,
        connection: AsyncConnection,
        env: dict[str, str],
        choices: Json,
        screen: Screen,
        spawn: Spawn,
        on_state: Callable[[], None],
    ) -> None:
        self.connection, self.env = connection, env
        self.choices = choices  # for `session.start`
        self._screen, self._spawn, self._on_state = screen, spawn, on_state
        self.timeline = Timeline(screen.print, lambda: screen.width)
        self.turns, self.requests = ChangingTurns(), Requests()
        self.info: Json | None = None
        self.busy_since: float | None = None
        self.reconnecting = False
        self._seq = 0
        self._moved = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    @property
    def id(self) -> str:
        if self.info is None:
            raise UsageError("There is no session yet. Your first message starts one.")
        return str(self.info["id"])

    @property
    def folder(self) -> str:
        return str((self.info or self.choices)["workspace"])

    @property
    def is_followed(self) -> bool:
        return self._following is not None and not self._following.done()

    async def call(self, method: str, **params: Any) -> Any:
        self.follow()
        return await self.connection.call(method, session=self.id, **params)

    async def call_with_keys(self, method: str, **params: Any) -> Any:
        self.follow()
        return await self.connection.run(
            lambda link: call_with_keys(link, method, env=self.env, attended=True, **params)
        )

    async def join(self, info: Json) -> None:
        """Shows the recent part of a session, and follows it from there."""
        events = await self.connection.call(
            "sessions.recent", session=info["id"], count=RECENT_EVENTS
        )
        self._screen.say(f"Session {info['name']}, in {info['workspace']}", "bold")
        if events and events[0]["type"] != "created":
            self._screen.say(
                f"Earlier messages are left out. `outlast log {info['name']}` has all."
            )
        for event in events:
            self._apply(event)
        self._take_state(info)
        self.follow()

    async def send(self, text: str, attached: Attached) -> None:
        text, images = text + attached.text, attached.images
        if self.info is None:
            started = await self.call_with_keys(
                "session.start", task=text, images=images, **self.choices
            )
            self._take_state(started["session"])
            self.follow()
        else:
            await self.call("mail.send", text=text, images=images, env=self.env, resume=True)

    async def halt(self) -> None:
        """Interrupts the turn, and returns once its end has been shown."""
        await self.call("turn.interrupt")
        seq = (await self.call("turn.halted"))["seq"]
        while self.is_followed and self.info and self.info["seq"] < seq:
            self._moved.clear()
            await self._moved.wait()

    def follow(self) -> None:
        """Also after `outlast host stop`, once the user wants something again."""
        if self.info is not None and not self.is_followed:
            self._following = self._spawn(self._follow())

    def close(self) -> None:
        if self._following:
            self._following.cancel()
        self.timeline.end_reply()

    async def _follow(self) -> None:
        items = self.connection.follow(self.id, self._seq, env=self.env)
        try:
            async with contextlib.aclosing(items):
                async for kind, content in items:
                    if kind == "event":
                        self._apply(content)
                    elif kind == "live":
                        self.timeline.live(content["kind"], content["text"], content["call"])
                    elif kind == "status":
                        self._take_state(content)
                    elif kind == "reconnecting":
                        self.reconnecting = True
                        self.timeline.void()
                    self._screen.refresh()
        finally:
            self.busy_since, self.reconnecting = None, False
            self.timeline.void()
            self._moved.set()

    def _apply(self, event: Json) -> None:
        self._seq = event["seq"]
        self.turns.apply(event)
        self.requests.apply(event)
        self.timeline.apply(event)

    def _take_state(self, info: Json) -> None:
        before, self.info, self.reconnecting = self.info or {}, info, False
        if info["state"] in ("working", "waiting"):
            self.busy_since = self.busy_since or time.monotonic()
        else:
            self.timeline.end_reply()
            if self.busy_since and (busy_s := time.monotonic() - self.busy_since) >= LONG_TURN_S:
                self._screen.say(f"Worked for {status.duration(busy_s)}.")
                self._screen.app.output.bell()
            self.busy_since = None
        if info["backend"] != before.get("backend") and (warning := notice(info["backend"])):
            self._screen.say(warning, "yellow")
        if info["needs_key"] and not before.get("needs_key"):
            self._spawn(self.connection.run(lambda link: supply_stored_key(link, info)))
        self._moved.set()
        self._on_state()
