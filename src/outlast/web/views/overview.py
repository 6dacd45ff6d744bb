"""Every session by workspace, under whatever waits for a person."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from outlast.display import age, counted, one_line
from outlast.web import needs
from outlast.web.board import Json
from outlast.web.families import by_folder, is_listed
from outlast.web.nodes import Node, Part, does, h, keyed, part
from outlast.web.view import View
from outlast.web.widgets import (
    badge,
    button,
    dollars,
    empty,
    icon,
    last_name,
    route,
    short_path,
    standing,
)

if TYPE_CHECKING:
    from outlast.web.page import Page

ROWS_AT_ONCE = 300


class OverviewView(View):
    place = "overview"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._words, self._with_archived, self._most_rows = "", False, ROWS_AT_ONCE

    def do_filter(self, words: str) -> None:
        self._words = words.casefold().strip()

    def do_toggle_archived(self) -> None:
        self._with_archived = not self._with_archived

    def do_show_more(self) -> None:
        self._most_rows += ROWS_AT_ONCE

    def render(self) -> Node:
        listed = [info for info in self.board.sessions.values() if is_listed(info)]
        start = button("New session", "new_session", "primary", "plus")
        start.attributes["aria-label"] = "New session"
        if not self.board.sessions:
            text = "Start one here, or with outlast run in any folder. It appears as it begins."
            return h(
                "div.view",
                self.board.link == "live" and empty("overview", "No sessions yet", text, start),
            )
        waiting = needs.of_all(self.board)
        cards = h("h2.caption", "Needs you"), map(needs.card, waiting)
        content = (
            keyed("overview", h("header.page-head", self._heading(listed, len(waiting)), start)),
            keyed("needs", h("section.needs", bool(waiting) and cards)),
            self._tools(),
            self._workspaces(list(self.board.sessions.values()) if self._with_archived else listed),
        )
        return h("div.view.scroller", h("div.sheet", content))

    def _heading(self, listed: list[Json], waiting: int) -> Node:
        working = sum(info["state"] == "working" for info in listed)
        # What a delegate spends is in its parent's cost too.
        costs = [i["cost_usd"] for i in listed if i["cost_usd"] and i["role"] != "delegate"]
        facts = (
            counted(len(listed), "session"),
            f"{working} working",
            f"{waiting} waiting for you" if waiting else "nothing needs you",
            costs and f"{dollars(sum(costs))} spent",
        )
        return h("div", h("h1", "Overview"), h("p.facts", [h("span", f) for f in facts if f]))

    def _tools(self) -> Node:
        label = "Filter sessions"
        words = h(
            "input",
            type="search",
            name="words",
            placeholder=label,
            aria_label=label,
            **does("filter"),
        )
        archived = h(
            "button.button.quiet",
            "Hide archived" if self._with_archived else "Show archived",
            type="button",
            **does("toggle_archived"),
        )
        return h("div.toolbar", h("h2.caption", "Workspaces"), archived, words)

    def _workspaces(self, sessions: list[Json]) -> Iterator[Node | Part]:
        found = [info for info in sessions if self._matches(info)]
        found.sort(key=lambda info: info["updated"], reverse=True)
        now = time.time()
        for folder, members in by_folder(found[: self._most_rows]):
            rows = [
                part(
                    f"row:{info['id']}",
                    _row,
                    info,
                    depth,
                    self.board.name_of(info["parent"]),
                    _age(now - info["updated"]),
                )
                for info, depth in members
            ]
            heading = h(
                "header",
                icon("folder"),
                h("h3", last_name(folder)),
                h("span.path", short_path(folder)),
                button("New session here", "new_session", "quiet.small", "plus", folder=folder),
            )
            yield keyed(f"folder:{folder}", h("section.panel.workspace", heading, rows))
        if not found:
            yield h(
                "p.nothing", "No session matches." if self._words else "Every session is archived."
            )
        if (more := len(found) - self._most_rows) > 0:
            yield button(f"Show older sessions ({more:,})", "show_more", "quiet.wide")

    def _matches(self, info: Json) -> bool:
        fields = (info[name] for name in ("name", "task", "workspace", "state", "id"))
        return not self._words or any(self._words in field.casefold() for field in fields)


def _age(seconds: float) -> str:
    return "now" if seconds < 60 else age(seconds)


def _row(info: Json, depth: int, parent: str, since: str) -> Node:
    word, tone = standing(info)
    kinds = [each["kind"] for each in info["running"] if each["kind"] in ("job", "terminal")]
    tags = [
        parent and f"{info['role']} of {parent}",
        info["role"] in ("guest", "exec") and info["role"],
        info["origin"] and "worktree",
        info["backend"] == "off" and "no sandbox",
        *(counted(kinds.count(kind), kind) for kind in sorted(set(kinds))),
    ]
    name = h("strong", info["name"]), [h("span.tag", tag) for tag in tags if tag]
    return h(
        "a.session-row",
        h("div.who", h("div.names", name), h("p", one_line(info["task"], 200))),
        badge(word, tone),
        _doing(info),
        h("span.figure", dollars(info["cost_usd"]), title=counted(info["steps"], "step")),
        h("span.figure.faint", since),
        href=route("session", info["id"]),
        style=f"--depth:{min(depth, 4)}",
    )


def _doing(info: Json) -> Node:
    words = info["detail"] or (info["state"] == "idle" and info["answer"].partition("\n\n")[0])
    if info["approvals"] and info["state"] == "waiting":
        words = "for your approval"  # its card, above, says of what
    elif needs.is_asleep(info):
        words = "for you to resume it"
    elif needs.limit_met(info["detail"]):
        words = "at its limit"
    if words:
        return h(
            "p.doing",
            one_line(words.replace("**", "").replace("`", ""), 200),
            title=info["last_action"],
        )
    return h("p.doing.mono", one_line(info["last_action"], 200))
