"""Every terminal, and one of them live. Its bytes come from the keeper, so no host is needed."""

import asyncio
import codecs
import contextlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from nicegui import ui

from outlast.client.terminals import Attachment, Terminals
from outlast.display import one_line
from outlast.errors import NotFound
from outlast.web.board import Json
from outlast.web.nodes import Child, Node, h, keyed
from outlast.web.view import View
from outlast.web.views.starting import NewTerminalDialog
from outlast.web.widgets import button, empty, route, short_path

if TYPE_CHECKING:
    from outlast.web.page import Page

DRAW_TIMEOUT_S = 60
_OPTIONS = {
    "fontFamily": "ui-monospace, 'SF Mono', 'Cascadia Mono', Menlo, Consolas, monospace",
    "fontSize": 13,
    "lineHeight": 1.15,
    "scrollback": 5_000,
    "theme": {"background": "#101413", "foreground": "#dfe6e3", "cursor": "#4fd1b5"},
}


class TerminalsView(View):
    place, title = "terminals", "Terminals"

    def __init__(self, page: Page, terminal: str) -> None:
        super().__init__(page)
        self._terminals = Terminals(self.board.home)
        self._id = terminal
        self._known: Sequence[Json] | None = None
        self._is_attached = False

    async def run(self) -> None:
        showing: asyncio.Task[None] | None = None
        try:
            while True:
                seen = self._running()
                await self._list()
                self._id = self._id or next(
                    (e["id"] for e in self._known or () if e["running"]), ""
                )
                if showing is None and (current := self._current()):
                    showing = asyncio.create_task(self._show(current))
                await self.change_in(self._running, seen)
        finally:
            if showing:
                showing.cancel()

    def _running(self) -> list[Json]:
        return [each for info in self.board.sessions.values() for each in info["running"]]

    def _current(self) -> Json | None:
        return next((each for each in self._known or () if each["id"] == self._id), None)

    async def _list(self) -> None:
        self._known = await asyncio.to_thread(self._terminals.list)
        self.page.redraw()

    async def _show(self, terminal: Json) -> None:
        try:
            attachment = await asyncio.to_thread(self._terminals.attach, terminal["id"])
        except NotFound:  # its keeper has died since it was listed
            await self._list()
            return
        # A thread each way: keys keep their order, and go through however much is coming back.
        reader, writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        xterm = self._emulator(attachment, writer.submit)
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        try:
            loop = asyncio.get_running_loop()
            while data := await loop.run_in_executor(reader, attachment.receive):
                # Waiting until it is drawn keeps a flood in the keeper, which skips what is stale.
                write = f"tab.writeTerminal({xterm.id}, {json.dumps(decode(data))})"
                with contextlib.suppress(TimeoutError):
                    await xterm.client.run_javascript(write, timeout=DRAW_TIMEOUT_S)
            await self._list()
            await asyncio.Event().wait()  # its last screen stays
        finally:
            attachment.close()
            reader.shutdown(wait=False)
            writer.shutdown(wait=False, cancel_futures=True)
            if not xterm.is_deleted:
                xterm.delete()

    def _emulator(self, attachment: Attachment, later: Callable[..., object]) -> ui.xterm:
        """An agent's terminal keeps its size until the person types in it."""
        terminal = attachment.description
        size = {"cols": terminal["columns"], "rows": terminal["rows"]}
        with self.page.slot:
            xterm = ui.xterm(_OPTIONS | size)
        xterm.on_data(lambda typed: later(attachment.send, typed.data.encode(errors="replace")))
        xterm.on_resize(lambda new: later(attachment.resize, new.cols, new.rows))
        xterm.on("key", js_handler=f"() => tab.fitTerminal({xterm.id})")
        self._is_attached = True
        is_own = self.board.sessions.get(terminal["owner"], {}).get("role") == "exec"
        self.page.tell("fitTerminal" if is_own else "focusTerminal", xterm.id)
        return xterm

    def do_new_terminal(self) -> None:
        self.page.open_dialog(NewTerminalDialog(self.page, ""))

    async def do_kill(self) -> None:
        await asyncio.to_thread(self._terminals.kill, self._id)
        await self._list()

    def render(self) -> Node:
        new = button("New terminal", "new_terminal", "primary", "plus")
        if self._known is None:
            return h("div.view")
        current = self._current()
        shown = [each for each in self._known if each["running"] or each is current]
        if not shown:
            text = "Those that agents open appear here, live, and you can type in them."
            return h("div.view", empty("terminal", "No terminals", self.problem or text, new))
        tabs = h("nav.tabs", map(self._tab, shown), aria_label="Terminals")
        head = h(
            "header.session-head",
            h("div.title-line", h("h1", "Terminals"), h("div.controls", new)),
            tabs,
        )
        gone = empty("question", "No such terminal", "It has ended. Choose another above.")
        return h("div.view", head, self._terminal(current) if current else gone)

    def _tab(self, terminal: Json) -> Node:
        current = "page" if terminal["id"] == self._id else None
        content = (
            h("code", one_line(terminal["command"], 32)),
            h("span.faint", self._owner(terminal)),
        )
        return h("a", content, href=route("terminals", terminal["id"]), aria_current=current)

    def _owner(self, terminal: Json) -> str:
        info = self.board.sessions.get(terminal["owner"])
        return str(info["name"]) if info and info["role"] != "exec" else "yours"

    def _terminal(self, terminal: Json) -> Child:
        code = (terminal["exit"] or {}).get("code")
        ended = "Ended" if code is None else f"Ended with exit code {code}"
        bar = h(
            "header",
            h("span.summary", short_path(terminal["cwd"]), h("code.faint", terminal["id"])),
            button("Close it", "kill", "quiet.small", "stop")
            if terminal["running"]
            else h("span", ended),
        )
        screen = self._is_attached and keyed("terminal", h("slot.terminal-screen"))
        return h("section.terminal-frame", bar, screen)
