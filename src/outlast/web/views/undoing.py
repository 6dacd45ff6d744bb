"""Shows what an undo would do, and then does no more than that."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from outlast.client import changes
from outlast.display import counted, literal, one_line
from outlast.web.board import Json
from outlast.web.nodes import Child, Node, h
from outlast.web.view import Dialog
from outlast.web.widgets import button

if TYPE_CHECKING:
    from outlast.web.views.changes import ChangesView

MOST_LISTED = 200


class UndoDialog(Dialog):
    def __init__(self, review: ChangesView, options: Json, plan: Json) -> None:
        super().__init__(review.page)
        self._review, self._options, self._plan = review, options, plan

    @property
    def title(self) -> str:
        if self._options["redo"]:
            return "Take back the last undo?"
        return f"Undo {self._review.title}'s changes?"

    def render(self) -> Node:
        plan = self._plan
        # The doubtful ones first, so that a long list cannot hide them.
        files = sorted(plan["files"], key=lambda entry: not entry["during"])
        more = len(files) - MOST_LISTED
        verb = "Restore" if self._options["redo"] else "Undo"
        return self.form(
            "confirm",
            f"{verb} {counted(len(files), 'file')}" if files else "",
            h("p.quiet", "Everybody else's work stays." if files else "No file would change."),
            files and h("ul.paths", map(_planned, files[:MOST_LISTED])),
            more > 0 and h("p.quiet", f"And {more:,} more."),
            _staying(plan),
            plan["holder"] and h("p.caution", f"It will wait for {literal(plan['holder'])}."),
            style="danger",
        )

    async def do_confirm(self) -> None:
        session, options = self._review.session, self._options | {"through": self._plan["through"]}
        done = await self.board.ask(lambda connection: changes.undo(connection, session, **options))
        files = counted(len(done["files"]), "file")
        if options["redo"]:
            self._review.report(f"Brought back the changes to {files}.", _staying(done))
        else:
            redo = button("Take it back", "preview_undo", "small", redo=True)
            self._review.report(f"Undid the changes to {files}.", _staying(done), redo)
        self.page.open_dialog(None)
        await self._review.load()


def reasons(heading: str, by_path: Mapping[str, str]) -> Child:
    listed = list(by_path.items())[:MOST_LISTED]
    items = [h("li", h("code", literal(path)), h("p.quiet", literal(why))) for path, why in listed]
    return items and (h("h3.caption", heading), h("ul.paths", items))


def _planned(entry: Json) -> Node:
    doubt = entry["during"] and h(
        "p.caution",
        "Changed during ",
        h("code", one_line(entry["during"][-1])),
        ". If you saved it meanwhile, that is undone too.",
    )
    return h("li", h("span.tag", entry["action"]), h("code", literal(entry["path"])), doubt)


def _staying(undoing: Json) -> Child:
    conflicts = {each["path"]: each["reason"] for each in undoing["conflicts"]}
    return reasons("These stay as they are", conflicts | undoing["uncovered"])
