"""One session's changes by file, to commit, merge or undo."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

from outlast.client import changes
from outlast.display import counted, literal, one_line
from outlast.web.board import Json
from outlast.web.diffs import diff_lines, tally
from outlast.web.nodes import Child, Node, does, h, keyed, part
from outlast.web.views.session import SessionView
from outlast.web.views.undoing import UndoDialog, reasons
from outlast.web.widgets import button, empty, icon, submit

if TYPE_CHECKING:
    from outlast.web.page import Page

OPEN_LINES, OPEN_FILES = 1_500, 30  # beyond these, files begin folded
FILES_AT_ONCE = 300
REFRESH_S, WITH_JOBS_S = 1, 2


class ChangesView(SessionView):
    tab = "changes"

    def __init__(self, page: Page, session: str) -> None:
        super().__init__(page, session)
        self._files: list[Json] | None = None
        self._diffs: dict[str, str] = {}
        self._is_open: dict[str, bool] = {}
        self._left_out: set[str] = set()
        self._most_files = FILES_AT_ONCE
        self._report: Node | None = None  # of the last commit, merge or undo
        self._loading = asyncio.Lock()

    async def run(self) -> None:
        await self.until_known()
        while True:
            seen = self._progress()
            await self.load()
            await asyncio.sleep(REFRESH_S)
            if any(each["kind"] in ("job", "terminal") for each in self.info["running"]):
                seen = []  # these write files with no event to say so
                await asyncio.sleep(WITH_JOBS_S)
            await self.change_in(self._progress, seen)

    def _progress(self) -> list[int]:
        family = self.board.sessions.values()
        return [info["seq"] for info in family if self.session in (info["id"], info["parent"])]

    async def load(self) -> None:
        async with self._loading:
            files = (await self._diff("stat", []))["files"]
            lines = 0
            for index, entry in enumerate(files):
                size = entry["added"] + entry["removed"]
                fits = index < OPEN_FILES and lines + size <= OPEN_LINES
                lines += size * self._is_open.setdefault(entry["path"], fits)
            paths = [entry["path"] for entry in files if self._is_open[entry["path"]]]
            shown = (await self._diff("diff", paths))["files"] if paths else []
            self._files, self._diffs = files, {entry["path"]: entry["diff"] for entry in shown}
        self.page.redraw()

    async def _diff(self, form: str, paths: list[str]) -> Json:
        return await self.board.ask(
            lambda connection: changes.diff(connection, self.session, form=form, paths=paths)
        )

    def _chosen(self) -> list[str]:
        """By name, so that a file which the session changes after the click is not among them."""
        return [entry["path"] for entry in self._files or () if entry["path"] not in self._left_out]

    async def do_fold(self, path: str) -> None:
        self._is_open[path] = not self._is_open[path]
        await self.load()

    def do_choose(self, path: str) -> None:
        self._left_out ^= {path}

    def do_show_more(self) -> None:
        self._most_files += FILES_AT_ONCE

    async def do_commit(self, message: str, jobs: str = "") -> None:
        if not (paths := self._chosen()):
            return
        done = await self.board.ask(
            lambda each: changes.commit(each, self.session, message, paths=paths, jobs=bool(jobs))
        )
        text = f"Committed {counted(len(done['files']), 'file')} as {done['commit'][:8]}."
        if not done["commit"]:
            text = "Nothing to commit: HEAD has these changes already."
        self.report(text, reasons("Left out", done["left_out"]))

    async def do_merge(self, message: str) -> None:
        done = await self.board.ask(lambda each: changes.merge(each, self.session, message))
        files = counted(len(done["files"]), "file")
        text = f"Merged {done['branch']} into {done['into']}: {files} changed."
        self.report(text if done["commit"] else f"{done['into']} already has all of it.")

    async def do_preview_undo(self, path: str = "", redo: bool = False) -> None:
        paths = [path] if path else self._chosen() if self._left_out and not redo else []
        options = {"paths": paths, "redo": redo}
        plan = await self.board.ask(
            lambda each: changes.preview_undo(each, self.session, **options)
        )
        self.page.open_dialog(UndoDialog(self, options, plan))

    def report(self, text: str, *more: Child) -> None:
        self._report = h(
            "div.report", icon("check"), h("div", h("p", literal(text)), more), role="status"
        )

    def body(self) -> Child:
        if (files := self._files) is None:
            return None
        if not files:
            text = "What this session writes appears here, apart from everybody else's work."
            redo = bool(self.info["changed_files"] and not self._report) and button(
                "Take back the last undo", "preview_undo", redo=True
            )
            return h(
                "div.scroller",
                h("div.sheet", self._report, empty("check", "No changes", text, redo)),
            )
        more = len(files) - self._most_files
        content = (
            keyed("review", self._bar(files)),
            self._report,
            self._file_parts(files[: self._most_files]),
            more > 0 and button(f"Show more files ({more:,})", "show_more", "quiet.wide"),
        )
        return h("div.scroller", h("div.sheet.review", content))

    def _file_parts(self, files: list[Json]) -> Iterator[Child]:
        for entry in files:
            path = entry["path"]
            diff = self._diffs.get(path) if self._is_open[path] else None
            yield part(f"file:{path}", _file, entry, diff, path not in self._left_out)

    def _bar(self, files: list[Json]) -> Node:
        info, chosen = self.info, len(self._chosen())
        total = tally(*(sum(entry[side] for entry in files) for side in ("added", "removed")))
        which = "" if chosen == len(files) else f" {chosen} of {len(files)}"
        label = "Commit message"
        subject = one_line(info["task"], 72)
        message = h(
            "input",
            name="message",
            defaultValue=subject,
            required=True,
            placeholder=label,
            aria_label=label,
        )
        buttons = [
            submit(f"Commit{which}", "commit", "primary"),
            *([submit("Merge all", "merge")] if info["origin"] else []),
            button(f"Undo{which or ' all'}", "preview_undo", "plain", "undo"),
        ]
        for each in buttons:
            each.attributes["disabled"] = not chosen
        jobs = any(entry["during"] for entry in files) and h(
            "label.check",
            h("input", type="checkbox", name="jobs"),
            "Include changes made while its jobs ran",
        )
        summary = h("div.toolbar", h("h2", counted(len(files), "file") + " changed"), total, jobs)
        return h("form.review-bar", summary, h("div.choices", message, buttons), **does("commit"))


def _file(entry: Json, diff: str | None, is_chosen: bool) -> Node:
    path = entry["path"]
    folder, slash, name = literal(path).rpartition("/")
    choose = h(
        "button.tick",
        icon("check"),
        type="button",
        role="checkbox",
        aria_checked=str(is_chosen).lower(),
        aria_label=f"Include {path}",
        **does("choose", path=path),
    )
    fold = h(
        "button.fold-head",
        icon("chevron"),
        h("code.summary", h("span.faint", folder + slash), name),
        entry["status"] != "modified" and h("span.tag", entry["status"]),
        h("span.tag", "binary") if entry["binary"] else tally(entry["added"], entry["removed"]),
        type="button",
        aria_expanded=str(diff is not None).lower(),
        **does("fold", path=path),
    )
    undo = button("Undo", "preview_undo", "quiet.small", "undo", path=path)
    cautions = [h("p.caution", text) for text in _cautions(entry)]
    return h(
        "section.panel.file", h("header", choose, fold, undo), cautions, diff and diff_lines(diff)
    )


def _cautions(entry: Json) -> Iterator[Child]:
    if entry["during"]:
        command = h("code", one_line(entry["during"][-1]))
        yield "Changed during ", command, ". If you saved it meanwhile, your edit is here too."
    if entry["entangled"]:
        yield "It builds on others' changes to the same lines, which show too."
    if entry["uncovered"]:
        yield f"No copy is kept ({entry['uncovered']}), so it cannot be shown or undone."
