"""What a session has running: jobs and their output, terminals, timers, delegates and ports."""

import asyncio
from typing import TYPE_CHECKING

from outlast.display import inert, one_line
from outlast.web.board import Json
from outlast.web.nodes import Child, Node, h, part
from outlast.web.views.session import SessionView
from outlast.web.widgets import button, clock, empty, icon, route

if TYPE_CHECKING:
    from outlast.web.page import Page

# No event says that a port opened or that a job printed. It asks only while something runs.
LOOK_EVERY_S = 1


class JobsView(SessionView):
    tab = "jobs"

    def __init__(self, page: Page, session: str) -> None:
        super().__init__(page, session)
        self._ports: list[Json] = []
        self._outputs: dict[str, str] = {}

    async def run(self) -> None:
        await self.until_known()
        while True:
            running = self.info["running"]
            self._ports = (
                await self.board.call("rules.ports", session=self.session) if running else []
            )
            self._outputs = {
                each["id"]: await self.board.call("job.read", session=self.session, id=each["id"])
                for each in running
                if each["kind"] == "job"
            }
            self.page.redraw()
            if any(each["kind"] in ("job", "terminal") for each in running):
                await asyncio.sleep(LOOK_EVERY_S)
            else:
                await self.change_in(lambda: self.info["running"], running)

    async def do_end(self, name: str) -> None:
        await self.board.call("job.end", session=self.session, id=name)

    def body(self) -> Child:
        if not (running := self.info["running"]):
            text = "Background jobs, terminals and the ports that they listen on appear here."
            return empty("terminal", "Nothing is running", text)
        ports = self._ports and h("div.toolbar", h("h2", "Listening"), map(_port, self._ports))
        panels = [
            part(f"job:{each['id']}", _running, each, self._outputs.get(each["id"], ""))
            for each in running
        ]
        return h("div.scroller", h("div.sheet.review", ports, panels))


def _port(port: Json) -> Node:
    inside, outside = port["inside"], int(port["outside"])
    label = f"127.0.0.1:{outside}" + ("" if inside == outside else f" (its port {inside})")
    address = f"http://127.0.0.1:{outside}/"
    return h("a.button", label, icon("link"), href=address, target="_blank", rel="noreferrer")


def _running(started: Json, output: str) -> Node:
    kind, address = started["kind"], ""
    if kind == "terminal":
        address = route("terminals", started["detail"]["process"])
    heading = h(
        "header",
        h("span.tag", kind),
        h("code.summary", one_line(started["label"], 300)),
        h("span.faint", f"since {clock(started['time'])}"),
        address and h("a.button.small", "Open", href=address),
        button("End", "end", "quiet.small", "stop", name=started["id"]),
    )
    printed = output and h("div.live-output.tall", h("pre", inert(output)))
    return h("section.panel.job", heading, printed)
