"""What a session's three tabs share: its name, state and controls."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from outlast.display import counted
from outlast.sandbox.notices import notice
from outlast.web.board import Json
from outlast.web.needs import limit_met
from outlast.web.nodes import Child, Node, h, keyed
from outlast.web.view import View
from outlast.web.widgets import (
    badge,
    button,
    dollars,
    empty,
    folder_of,
    icon,
    last_name,
    route,
    short_path,
    standing,
)

if TYPE_CHECKING:
    from outlast.web.page import Page


class SessionView(View):
    tab = ""

    def __init__(self, page: Page, session: str) -> None:
        super().__init__(page)
        self.session = self.place = session

    @property
    def info(self) -> Json:
        return self.board.sessions[self.session]

    @property
    def title(self) -> str:
        return self.board.name_of(self.session)

    def body(self) -> Child:
        raise NotImplementedError

    async def until_known(self) -> None:
        await self.change_in(lambda: self.session in self.board.sessions, False)

    def render(self) -> Node:
        if self.session not in self.board.sessions:
            back = h("a.button", "Back to the overview", href=route())
            lost = empty("question", "No such session", "This home has none with that id.", back)
            return h("div.view", self.board.link == "live" and lost)
        content = (
            empty("conflict", "This cannot be shown", self.problem) if self.problem else self.body()
        )
        return h("div.view", keyed("session-head", self._head(self.info)), content)

    def _head(self, info: Json) -> Node:
        title = h("h1", info["name"]), badge(*standing(info)), h("div.controls", _controls(info))
        warning = notice(info["backend"])
        return h(
            "header.session-head",
            h("div.title-line", title),
            h("p.facts", self._facts(info)),
            warning and h("p.warning", icon("shield"), warning),
            h("nav.tabs", self._tabs(info), aria_label="This session"),
        )

    def _facts(self, info: Json) -> Iterator[Node]:
        place = last_name(folder_of(info)) + (" (worktree)" if info["origin"] else "")
        yield h("span", place, title=short_path(info["workspace"]))
        if parent := self.board.name_of(info["parent"]):
            link = h("a", parent, href=route("session", info["parent"]))
            yield h("span", f"{info['role']} of ", link)
        window = info["context_window"]
        details = (
            info["model"],
            not notice(info["backend"]) and f"{info['sandbox']} sandbox",
        )
        yield from (h("span.detail", detail) for detail in details if detail)
        facts = (
            info["model"] and counted(info["steps"], "step"),
            window and f"{info['context_tokens'] / window:.0%} of context",
            dollars(info["cost_usd"]),
        )
        yield from (h("span", fact) for fact in facts if fact)

    def _tabs(self, info: Json) -> Iterator[Node]:
        tabs = {
            "": ("Conversation", 0),
            "changes": ("Changes", bool(info["changed_files"]) and h("i.dot")),
            "jobs": ("Jobs", len(info["running"]) and h("span.count", str(len(info["running"])))),
        }
        for tab, content in tabs.items():
            address = route("session", self.session, *filter(None, [tab]))
            yield h("a", content, href=address, aria_current="page" if tab == self.tab else None)


def _controls(info: Json) -> Iterator[Node]:
    state = info["state"]
    is_held = state in ("paused", "suspended", "stopped", "archived")
    broke_off = state == "idle" and info["outcome"] in ("failed", "interrupted")
    can_resume = is_held or (broke_off and info["model"])
    offered = (
        (state in ("working", "waiting"), "Interrupt", "interrupt", "stop"),
        (can_resume and not limit_met(info["detail"]), "Resume", "resume", "play"),
        (not is_held, "Suspend", "suspend", "pause"),
        (info["model"], "Fork", "fork", "fork"),
        (state != "archived", "Archive", "archive", "archive"),
    )
    for applies, label, action, glyph in offered:
        if applies:
            style = "plain" if action in ("interrupt", "resume") else "quiet"
            node = button(label, action, style, glyph, session=info["id"])
            node.attributes.update({"key": action, "aria-label": label, "title": label})
            yield node
