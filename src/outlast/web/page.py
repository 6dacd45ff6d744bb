"""One browser tab: which view it shows, what it may ask for, and when it is drawn."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import unquote

from nicegui import background_tasks, ui
from nicegui.events import GenericEventArguments

from outlast.errors import HostUnavailable, OutlastError, UsageError
from outlast.web import frame, needs
from outlast.web.board import Board
from outlast.web.nodes import keyed
from outlast.web.screen import Screen
from outlast.web.steering import Steering
from outlast.web.view import Dialog, View
from outlast.web.views.changes import ChangesView
from outlast.web.views.conversation import ConversationView
from outlast.web.views.jobs import JobsView
from outlast.web.views.overview import OverviewView
from outlast.web.views.terminals import TerminalsView
from outlast.web.views.timeline import TimelineView

FRAME_S = 0.06
MOST_SHARE_OF_TIME = 0.25  # a long reply is slow to draw, and every tab shares one loop
AGES_EVERY_S = 30
TOAST_S = 6


class Page:
    def __init__(self, board: Board) -> None:
        self.board = board
        with Screen() as self.screen:
            self.slot = ui.element()
        self.view: View = OverviewView(self)
        self.dialog: Dialog | None = None
        self._steering = Steering(self)
        self._toast: tuple[str, str] | None = None
        self._announced: object = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rests_until = 0.0
        self.screen.on("route", self._route).on("act", self._act)
        ui.context.client.on_delete(self._close)

    def redraw(self) -> None:
        """Soon, and once for a burst of changes."""
        if self._timer is None:
            wait_s = max(self._rests_until - time.monotonic(), 0)
            self._timer = asyncio.get_running_loop().call_later(wait_s, self.draw)

    def draw(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self.screen.is_deleted:
            return
        began = time.monotonic()
        waiting = needs.of_all(self.board)
        dialog = keyed(f"dialog:{self.dialog.key}", self.dialog.render()) if self.dialog else None
        self.screen.show(frame.frame(self.board, self.view, waiting, dialog, self._toast))
        count = f"({len(waiting)}) " if waiting else ""
        title = count + " · ".join(filter(None, (self.view.title, "Outlast")))
        announcement = title, [need.notification() for need in waiting]
        if announcement != self._announced:
            self._announced = announcement
            self.screen.run_method("tell", "announce", *announcement)
        self._rests_until = began + max(FRAME_S, (time.monotonic() - began) / MOST_SHARE_OF_TIME)

    def tell(self, function: str, *values: object) -> None:
        """Calls a function of tab.js, once what is drawn is up to date."""
        self.draw()
        self.screen.run_method("tell", function, *values)

    def open_dialog(self, dialog: Dialog | None) -> None:
        self.dialog = dialog
        self.redraw()

    def toast(self, text: str, tone: str = "done") -> None:
        """Good news fades. Bad news stays until the person does something."""
        self._toast = text, tone
        self._start("toast", self._fade_toast(tone))
        self.redraw()

    def do_hide_toast(self) -> None:
        self._toast = None

    async def _fade_toast(self, tone: str) -> None:
        if tone == "done":
            await asyncio.sleep(TOAST_S)
            self._toast = None
            self.redraw()

    def _route(self, event: GenericEventArguments) -> None:
        self.view = self._view_at([unquote(name) for name in event.args.split("/") if name])
        self.dialog = None
        self.board.watchers.add(self.redraw)
        self._start("view", self._run(self.view))
        self._start("ages", self._keep_ages_fresh())
        self.draw()

    def _view_at(self, names: list[str]) -> View:
        match names:
            case ["timeline"]:
                return TimelineView(self)
            case ["terminals", *terminal]:
                return TerminalsView(self, "".join(terminal))
            case ["session", session, "changes"]:
                return ChangesView(self, session)
            case ["session", session, "jobs"]:
                return JobsView(self, session)
            case ["session", session, "at", seq] if seq.isdecimal() and len(seq) < 18:
                return ConversationView(self, session, int(seq))
            case ["session", session, *_]:
                return ConversationView(self, session, None)
        return OverviewView(self)

    async def _run(self, view: View) -> None:
        while True:
            await self.board.live.wait()
            try:
                await view.run()
                return
            except HostUnavailable:  # the banner says so; begin again with the next host
                await asyncio.sleep(1)
            except OutlastError as error:
                view.problem = str(error)
                return
            finally:
                self.redraw()

    async def _keep_ages_fresh(self) -> None:
        while True:
            await asyncio.sleep(AGES_EVERY_S)
            self.redraw()

    async def _act(self, event: GenericEventArguments) -> None:
        request, accepted = event.args, False
        name = f"do_{request['action']}"
        actors = (self.dialog, self.view, self._steering, self)
        actor = next((each for each in actors if hasattr(each, name)), None)
        if request.get("ticket") and self._toast and self._toast[1] == "bad":
            self._toast = None  # the person has moved on, or is trying again
        try:
            if actor is not None:  # else it was meant for a view that has been left
                await _perform(getattr(actor, name), request["arguments"])
                accepted = True
        except OutlastError as error:
            if isinstance(actor, Dialog) and actor is self.dialog:
                actor.problem = str(error)
            else:
                self.toast(str(error), "bad")
        finally:
            self.draw()
            if request.get("ticket"):
                self.screen.run_method("settle", request["ticket"], accepted)

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        if name in self._tasks:
            self._tasks[name].cancel()
        self._tasks[name] = background_tasks.create(work, name=name)

    def _close(self) -> None:
        self.board.watchers.discard(self.redraw)
        for task in self._tasks.values():
            task.cancel()


async def _perform(action: Callable[..., object], arguments: dict[str, object]) -> None:
    try:
        inspect.signature(action).bind(**arguments)
    except TypeError as error:
        raise UsageError(f"The page sent a bad request ({error}). Reload it.") from None
    if inspect.isawaitable(outcome := action(**arguments)):
        await outcome
