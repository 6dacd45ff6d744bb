"""Who did what across all sessions, and what became of each call that a crash met."""

import asyncio
import contextlib
import time
from collections import deque
from typing import TYPE_CHECKING

from outlast.display import counted
from outlast.web.board import Json
from outlast.web.families import by_folder
from outlast.web.history import History, Restart, Scale, fate, slimmed
from outlast.web.nodes import Child, Node, does, h, keyed
from outlast.web.picture import picture
from outlast.web.view import View
from outlast.web.widgets import clock, empty, folder_of, last_name, route

if TYPE_CHECKING:
    from outlast.web.page import Page

WINDOWS_EVENTS = (200, 2_000, 10_000)
SETTLE_S, REDRAW_S = 0.05, 1
MOST_RESTARTS_LISTED = 20
_LEGEND = {
    "command": "Command",
    "write": "File change",
    "other": "Other call",
    "failed": "Failed",
    "wait": "Waiting for you",
    "job": "Job or terminal",
}


class TimelineView(View):
    place, title = "timeline", "Timeline"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._events: deque[Json] = deque(maxlen=WINDOWS_EVENTS[-1])
        self._window, self._folder = WINDOWS_EVENTS[1], ""
        self._reached = 0
        self._stale = asyncio.Event()
        self._content: Child = None

    def do_choose(self, window: int | None = None, folder: str | None = None) -> None:
        self._window = window if window in WINDOWS_EVENTS else self._window
        self._folder = self._folder if folder is None else folder
        self._compose()
        self._stale.set()

    async def run(self) -> None:
        while True:
            latest = max((info["seq"] for info in self.board.sessions.values()), default=0)
            self._events.clear()
            following = asyncio.create_task(self._follow(max(latest - self._window, 0)))
            try:
                await self._compose_until_wider(self._window, latest)
            finally:
                following.cancel()

    async def _follow(self, after: int) -> None:
        async with contextlib.aclosing(self.board.follow(None, after)) as items:
            async for kind, content in items:
                if kind == "event":
                    self._events.append(slimmed(content))
                    self._reached = content["seq"]
                    self._stale.set()

    async def _compose_until_wider(self, held: int, latest: int) -> None:
        """The whole picture moves with every event, so it is composed at a pace of its own."""
        while self._window <= held:
            self._stale.clear()
            await asyncio.sleep(SETTLE_S)
            is_catching_up = self._stale.is_set() and self._reached < latest
            if not is_catching_up and (self._events or not latest):
                self._stale.clear()
                self._compose()
                self.page.redraw()
                await asyncio.sleep(REDRAW_S)
            await self._stale.wait()

    def _compose(self) -> None:
        sessions = {
            session: info
            for session, info in self.board.sessions.items()
            if self._folder in ("", folder_of(info))
        }
        events = [e for e in self._events if "session" not in e or e["session"] in sessions]
        history = History(events := events[-self._window :])
        seen = {span.session for span in history.spans} | {m.recipient for m in history.mail}
        lanes = [
            member
            for _, members in by_folder(info for info in sessions.values() if info["id"] in seen)
            for member in members
        ]
        if not lanes:
            text = "Calls, mail and restarts of the host are drawn here as they happen."
            self._content = empty("timeline", "Nothing has happened lately", text)
            return
        now = [time.time()] if any(span.end is None for span in history.spans) else []
        scale = Scale([*(event["time"] for event in events), *now])
        legend = [h("span", h(f"i.span-{kind}"), name) for kind, name in _LEGEND.items()]
        restarts = history.restarts[::-1][:MOST_RESTARTS_LISTED]
        listed = h("h2.caption", "Restarts of the host"), map(self._restart, restarts)
        self._content = (
            keyed("picture", picture(history, scale, lanes)),
            h("p.legend", legend, h("span", h("i.span-mail"), "Mail")),
            keyed("restarts", h("section.restarts", bool(restarts) and listed)),
        )

    def _restart(self, restart: Restart) -> Node:
        calls = restart.in_flight
        cause = "Back after a crash" if restart.after_crash else "Started again"
        outcome = "No call was in flight."
        if calls:
            repeats = sum(call.repeats > 0 for call in calls)
            outcome = f"{counted(len(calls), 'call')} in flight, {repeats or 'none'} repeated."
        heading = (
            h("h3", cause),
            h("span.quiet", outcome),
            h("time", clock(restart.time, seconds=True)),
        )
        rows = []
        for call in calls:
            words, tone = fate(call)
            content = (
                h("strong", self.board.name_of(call.session)),
                h("code.summary", call.label),
                h(f"span.state.tone-{tone}", h("i.dot"), words),
            )
            rows.append(h("a.fate", content, href=route("session", call.session, "at", call.seq)))
        return h("article.panel", h("header", heading), rows)

    def render(self) -> Node:
        folders = sorted({folder_of(info) for info in self.board.sessions.values()})
        options = [h("option", last_name(folder), value=folder) for folder in folders]
        every = h("option", "All workspaces", value="")
        places = h(
            "select", every, options, name="folder", aria_label="Workspace", **does("choose")
        )
        windows = [
            h(
                "button",
                f"{window:,}",
                type="button",
                aria_pressed=str(window == self._window).lower(),
                title=f"The last {window:,} events",
                **does("choose", window=window),
            )
            for window in WINDOWS_EVENTS
        ]
        facts = h("p.facts", "Who did what, and when. Quiet stretches are shortened.")
        tools = h(
            "div.choices",
            len(folders) > 1 and places,
            h("div.segments", h("span", "Events"), windows),
        )
        head = h("header.page-head", h("div", h("h1", "Timeline"), facts), tools)
        return h("div.view.scroller", h("div.sheet.broad", head, self._content))
