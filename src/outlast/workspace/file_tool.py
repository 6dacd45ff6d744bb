"""What `write` and `edit` share: the lease, the intent's plan, publishing and recovery."""

import asyncio
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from outlast.agent.instructions import nested_instructions
from outlast.errors import DiskTrouble, StorageError, ToolError
from outlast.tools.base import Call, Evidence, Outcome, Tool
from outlast.workspace import files
from outlast.workspace.paths import for_writing
from outlast.workspace.patience import persevere
from outlast.workspace.versions import Change, same_content

if TYPE_CHECKING:
    from outlast.workspace.tree import AcceptedTree
    from outlast.workspace.writer import Writer


class Plan(Struct, omit_defaults=True):
    changes: list[Change]
    text: str  # the result, once they are made
    seen: dict[str, str]
    links: dict[str, str] | None = None  # other names of a file, to the one that is written
    conflict: str = ""  # the path, if another's change stands in the way


class FileTool[Args](Tool[Args, Plan]):
    kind = "file"
    plan = Plan

    async def draw_up(self, call: Call, decide: Callable[[Writer], Plan]) -> Plan:
        from outlast.workspace.writer import WriteConflict, Writer

        session, workspace = call.session, call.session.workspace
        await workspace.take_lease(call, "tool")

        def run(tree: AcceptedTree) -> Plan:
            seen, describe = session.state.seen, workspace.people.describe
            writer = Writer(tree, session.id, seen, workspace.recently_read, describe)
            call.prepared = writer.contents
            try:
                return decide(writer)
            except WriteConflict as conflict:
                return Plan([], str(conflict), {}, conflict=conflict.path)

        plan = await workspace.work(run)
        for name in plan.links or ():  # the file's other names change with it
            for_writing(session, name)
        return plan

    def reclaim(self, call: Call, plan: Plan) -> None:
        call.session.workspace.reclaim(call, "tool")

    async def examine(self, call: Call, plan: Plan) -> Evidence:
        return await asyncio.to_thread(_compare, call.session.root, plan.changes)

    async def perform(self, call: Call, plan: Plan) -> Outcome:
        """The same after a crash: what is published already is only recorded."""
        from outlast.workspace import patches
        from outlast.workspace.tree import OVERTAKEN

        if plan.conflict:
            return Outcome(plan.text, failed=True, detail={"conflict": plan.conflict})
        if not plan.changes:
            return Outcome(plan.text, seen=plan.seen)
        session, workspace = call.session, call.session.workspace
        claim = workspace.claim_of(call)
        author = claim.author

        def run(tree: AcceptedTree) -> Outcome:
            contents = call.prepared or tree.contents()
            try:
                failures = tree.publish(author, plan.changes, contents, plan.links)
            except DiskTrouble:
                claim.changing = True  # or the change would be accepted as the user's meanwhile
                raise
            for path, reason in failures.items():
                done = (
                    "" if path == plan.changes[0].path else f"{plan.changes[0].path} is written. "
                )
                text = f"{done}{path} was not changed: {reason}. Read it, then try again."
                return Outcome(
                    text, True, detail={"conflict": path} if reason == OVERTAKEN else None
                )
            diff = "".join(patches.readable(contents, change) for change in plan.changes[:2])
            return Outcome(plan.text, seen=plan.seen, diff=diff)

        try:
            outcome = await persevere(session, lambda: workspace.work(run))
            await persevere(session, lambda: workspace.record_in_overlapping(author))
        except StorageError as error:
            raise ToolError(f"The change may have been made: read the file. {error}") from error
        if not outcome.failed:
            path = os.path.normpath(os.path.join(session.root, plan.changes[0].path))
            outcome.text += nested_instructions(session, path)
        return outcome


def _compare(root: str, changes: list[Change]) -> Evidence:
    published = 0
    for path, before, after in changes:
        found, _ = files.look_at(root, path)
        if same_content(found, after):
            published += 1
        elif not same_content(found, before):
            return Evidence("foreign")
    if published == len(changes):
        return Evidence("finished")
    return Evidence("running" if published else "unstarted")
