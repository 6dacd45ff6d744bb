"""The `check` tool: a command run against the accepted tree, with its writes thrown away."""

import asyncio
import contextlib
import dataclasses
import functools
import os

from msgspec import Struct

from outlast.agent.session import Session
from outlast.environment import redactable
from outlast.errors import ToolError
from outlast.faults import fault_point
from outlast.journal.events import Kind
from outlast.process.records import Exit, Launch
from outlast.process.shells import choose_shell
from outlast.sandbox.check.toolchain import Toolchain, differences, resolve_toolchain
from outlast.sandbox.policy import for_session, within
from outlast.tools import commands, shell
from outlast.tools.base import Arguments, Call, Evidence, Outcome, Tool, Unknowable
from outlast.workspace.versions import is_covered


class CheckArguments(Arguments):
    command: str
    timeout: shell.Timeout = None


class CheckPlan(Struct):
    asked: shell.ShellArguments
    tree: str
    toolchain: Toolchain
    isolated: bool


class Check(Tool[CheckArguments, CheckPlan]):
    name = "check"
    description = (
        "Run tests, linters or builds on a fixed copy of the workspace as it is now. Its writes "
        "are thrown away, and it neither waits for edits nor sees later ones."
    )
    arguments = CheckArguments
    plan = CheckPlan
    kind = "check"
    parallel = True

    def kind_of(self, plan: CheckPlan) -> Kind:
        return "check" if plan.isolated else "command"

    async def prepare(self, call: Call, args: CheckArguments) -> CheckPlan:
        session, asked = call.session, shell.ShellArguments(args.command, args.timeout)
        admitted = await session.runtime.sandboxes.admitted(session)
        isolated = admitted is not None and await admitted.overlay_scratch() is not None
        if isolated:
            call.prepared = shell.launch_for(call, asked)
        else:
            await shell.TOOL.prepare(call, asked)
        tree = await session.workspace.accept()
        return CheckPlan(asked, tree, await _toolchain(session, args.command), isolated)

    async def perform(self, call: Call, plan: CheckPlan) -> Outcome:
        if plan.isolated:
            outcome = await _run_isolated(call, plan)
            how = "Its writes were thrown away."
        else:
            outcome = await shell.TOOL.perform(call, plan.asked)
            how = "Not isolated: this sandbox has no private mounts, so its writes were kept."
        programs = ", ".join(f"{path} {digest[:12]}" for path, digest in plan.toolchain.items())
        outcome.text += f"\n[Checked tree {plan.tree[:12]} with {programs}. {how}]"
        facts = {"tree": plan.tree, "toolchain": plan.toolchain, "isolated": plan.isolated}
        outcome.detail = (outcome.detail or {}) | facts
        return outcome

    def reclaim(self, call: Call, plan: CheckPlan) -> None:
        if not plan.isolated:
            shell.TOOL.reclaim(call, plan.asked)

    async def examine(self, call: Call, plan: CheckPlan) -> Evidence:
        if not plan.isolated:
            return await shell.TOOL.examine(call, plan.asked)
        evidence = await commands.examine(call, plan.asked.command)
        if evidence.finding in ("unstarted", "lost"):
            call.session.runtime.sandboxes.snapshots.give_back(call.key)
            await call.session.workspace.accept()  # it opens the store
            now = await _toolchain(call.session, plan.asked.command)
            if changes := differences(plan.toolchain, now):
                text = f"The check did not finish, and its toolchain has changed since: {changes}."
                return Evidence("changed", text)
        return evidence


async def _toolchain(session: Session, command: str) -> Toolchain:
    policy, root, store = for_session(session), session.root, session.workspace.store

    def counts(path: str) -> bool:
        name = path.removeprefix(root + os.sep).replace(os.sep, "/")
        in_tree = within(path, root) and is_covered(store.entry(name)[0])  # which its id names
        return not in_tree and policy.read_rule(path) is None

    program = choose_shell(session.config.shell, session.env).argv("")[0]
    return await asyncio.to_thread(resolve_toolchain, program, command, root, session.env, counts)


async def _run_isolated(call: Call, plan: CheckPlan) -> Outcome:
    session, snapshots = call.session, call.session.runtime.sandboxes.snapshots
    call.on_result(functools.partial(snapshots.give_back, call.key))
    try:
        ending = await _run_on_snapshot(call, plan)
    except Unknowable as lost:
        return Outcome(f"{lost}\nIt changed nothing in the workspace. Run it again.", True)
    if ending.leftovers:
        await session.runtime.keeper.end(call.key, force=True)
    notes = ["The processes that it left running were ended."] if ending.leftovers else []
    return commands.outcome_of(call, ending, notes)


async def _run_on_snapshot(call: Call, plan: CheckPlan) -> Exit:
    session, sandboxes = call.session, call.session.runtime.sandboxes
    if call.action == "adopt":
        return await commands.run_to_exit(call, None, plan.asked.command)
    await session.await_key()
    launch: Launch = call.prepared or shell.launch_for(call, plan.asked)
    admitted = await sandboxes.admitted(session)
    if admitted is None or (scratch := await admitted.overlay_scratch()) is None:
        raise ToolError("The check was lost, and cannot be isolated any more. Run it again.")
    keys = [key.encode(errors="replace") for key in redactable(session.secrets)]
    is_warm = sandboxes.snapshots.is_warm(session.root)
    try:
        with contextlib.nullcontext() if is_warm else session.waiting("check's first copy"):
            snapshot = await sandboxes.snapshots.take(
                call.key, session.workspace.store, session.root, plan.tree, keys
            )
    except OSError as error:
        raise ToolError(f"The check's copy could not be made: {error}. Use shell.") from None
    outside = [f for f in for_session(session).repository.folders if not within(f, session.root)]
    overlay = {
        "snapshot": snapshot.folder,
        "workspace": session.root,
        "live": snapshot.live + outside,
        "scratch": snapshot.scratch,
        "in_memory": scratch == "memory",
    }
    # Only now: while the copy was made, the paths to cover may have come or gone.
    launch = await sandboxes.confine(session, launch, command=plan.asked.command, isolated=True)
    launch = dataclasses.replace(launch, entry={**(launch.entry or {}), "overlay": overlay})
    fault_point("check.start.before")
    return await commands.run_to_exit(call, launch, plan.asked.command)


TOOL = Check()
