"""Starting a session, or a terminal, in a folder that the person picks."""

import asyncio
import os
from typing import TYPE_CHECKING

from outlast.client.credentials import call_with_keys
from outlast.client.terminals import Terminals
from outlast.errors import UsageError
from outlast.web.nodes import Child, Node, does, h
from outlast.web.view import Dialog
from outlast.web.widgets import button, draft_box, folder_of, last_name, route, short_path

if TYPE_CHECKING:
    from outlast.web.page import Page

MOST_RECENT, MOST_INSIDE = 5, 200


class FolderDialog(Dialog):
    """The host has the last word on the folder, and creates nothing if it refuses it."""

    def __init__(self, page: Page, folder: str) -> None:
        super().__init__(page)
        latest = sorted(self.board.sessions.values(), key=lambda info: -info["updated"])
        self._recent = list(dict.fromkeys(map(folder_of, latest)))[:MOST_RECENT]
        here = self.board.folder
        holds_home = self.board.home.path.startswith(os.path.join(here, ""))  # so it is refused
        likely = next(iter(self._recent), "") if holds_home else here
        self._picked = self._typed = short_path(folder or likely)
        self._picks = 0
        self._browsing = False
        self._inside: list[str] | None = None  # None: no such folder

    async def do_pick(self, folder: str) -> None:
        self._picked, self._picks = short_path(folder), self._picks + 1
        await self.do_type(self._picked)

    async def do_type(self, folder: str) -> None:
        self._typed, self.problem = folder, ""
        inside = await asyncio.to_thread(_folders_in, _absolute(folder))
        if self._typed == folder:
            self._inside = inside

    async def do_browse(self) -> None:
        self._browsing = not self._browsing
        await self.do_type(self._typed)

    def picker(self) -> Child:
        field = h(
            "input.mono",
            id="folder",
            name="folder",
            key=self._picks,  # a new field, since a field keeps what was typed in it
            defaultValue=self._picked,
            required=True,
            spellcheck="false",
            autocomplete="off",
            **does("type"),
        )
        recent = [
            button(last_name(folder), "pick", "small", "folder", folder=folder)
            for folder in self._recent
        ]
        return h(
            "div.field",
            h("label", "Folder", **{"for": "folder"}),
            h("div.choices", field, button("Browse", "browse")),
            self._browser() if self._browsing else len(recent) > 1 and h("div.choices", recent),
        )

    def _browser(self) -> Node:
        here = _absolute(self._typed)
        entries = [button("Up", "pick", "quiet", "up", folder=os.path.dirname(here))]
        entries += [
            button(name, "pick", "quiet", "folder", folder=os.path.join(here, name))
            for name in self._inside or ()
        ]
        missing = self._inside is None and h("p.nothing", "There is no such folder.")
        return h("div.browser", entries, missing)


class NewSessionDialog(FolderDialog):
    title = "New session"

    def render(self) -> Node:
        task = draft_box("task", "new-session", "What should it do?", rows=4)
        task.attributes["autofocus"] = True
        name = h("input", name="name", placeholder="From the task", autocomplete="off")
        worktree = h("input", type="checkbox", name="worktree")
        return self.form(
            "start",
            "Start",
            h("label.field", h("span", "Task"), task),
            self.picker(),
            h("label.field", h("span", "Name"), name),
            h("label.check", worktree, "Work in a git worktree of its own"),
        )

    async def do_start(self, task: str, folder: str, name: str, worktree: str = "") -> None:
        if not task.strip():
            raise UsageError("Say what the session should do.")
        params = self.board.choices | {
            "workspace": _absolute(folder),
            "task": task.strip(),
            "name": name.strip() or None,
            "worktree": bool(worktree),
            "attended": True,
        }
        started = await self.board.ask(lambda each: call_with_keys(each, "session.start", **params))
        info = self.board.sessions.setdefault(started["session"]["id"], started["session"])
        self.page.tell("go", route("session", info["id"]))


class NewTerminalDialog(FolderDialog):
    title = "New terminal"

    def render(self) -> Node:
        text = "A shell in the sandbox, which outlives this page and the host."
        return self.form("open", "Open", h("p.quiet", text), self.picker())

    async def do_open(self, folder: str) -> None:
        terminals, sandbox = Terminals(self.board.home), self.board.choices["sandbox"]
        terminal = await self.board.ask(
            lambda _: terminals.open(folder=_absolute(folder), sandbox=sandbox)
        )
        self.page.tell("go", route("terminals", terminal))


def _absolute(typed: str) -> str:
    """A file manager's "copy as path" adds the quotes."""
    return os.path.abspath(os.path.expanduser(typed.strip().strip('"').replace("\0", "")))


def _folders_in(folder: str) -> list[str] | None:
    try:
        with os.scandir(folder) as entries:
            names = [each.name for each in entries if each.name[0] != "." and each.is_dir()]
    except OSError:
        return None
    return sorted(filter(str.isprintable, names), key=str.casefold)[:MOST_INSIDE]
