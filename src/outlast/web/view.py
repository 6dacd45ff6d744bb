"""What a page shows at one address, or in a dialog."""

import asyncio
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.web.nodes import Child, Node, does, h
from outlast.web.widgets import button, problem

if TYPE_CHECKING:
    from outlast.web.page import Page

_keys = itertools.count()


class View:
    """A method `do_NAME` is an action that the browser may ask for. No other method is."""

    place = ""  # its link in the sidebar

    def __init__(self, page: Page) -> None:
        self.page, self.board = page, page.board
        self.key = next(_keys)  # so that the browser reuses nothing of the view before it
        self.problem = ""  # why `run` ended, or why a dialog's action was refused

    @property
    def title(self) -> str:
        return ""

    def render(self) -> Node:
        raise NotImplementedError

    async def run(self) -> None:
        """Keeps what it shows up to date, until the person leaves it."""

    async def change_in(self, look: Callable[[], object], seen: object) -> None:
        """Waits until something on the board is no longer as it was seen."""
        moved = asyncio.Event()
        self.board.watchers.add(moved.set)
        try:
            while self.board.link != "live" or look() == seen:
                await moved.wait()
                moved.clear()
        finally:
            self.board.watchers.discard(moved.set)


class Dialog(View):
    def do_close(self) -> None:
        self.page.open_dialog(None)

    def form(self, action: str, label: str, *content: Child, style: str = "primary") -> Node:
        """With no label, it can only be closed."""
        buttons = h(
            "footer",
            button("Cancel" if label else "Close", "close"),
            label and h(f"button.button.{style}", label, type="submit"),
        )
        body = h("div.dialog-body", content), self.problem and problem(self.problem)
        form = h("form", h("h2", self.title), body, buttons, **does(action))
        return h("dialog", form, aria_label=self.title, data_behaviour="dialog", **does("close"))
