"""The `delegate` tool."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from outlast.agent import watches
from outlast.agent.interruption import Interruption
from outlast.agent.session import Session
from outlast.display import one_line
from outlast.errors import ToolError
from outlast.journal.events import Kind
from outlast.system import disk
from outlast.team import children, delegates, external
from outlast.tools import commands, job
from outlast.tools.base import Arguments, Call, Evidence, Outcome, Tool
from outlast.workspace import worktrees


class DelegateArguments(Arguments):
    task: Annotated[str, Meta(description="All that it needs to know: it sees nothing else")]
    background: Annotated[bool, Meta(description="Go on; the answer comes as a notice")] = False
    tools: Annotated[list[str], Meta(description="Only these of yours")] | None = None
    model: str = ""
    worktree: Annotated[bool, Meta(description="Give it a git worktree of its own")] = False
    agent: Annotated[str, Meta(description="An external agent that the user set up")] = ""
    timeout: float | None = None


class DelegatePlan(Struct):
    child: str  # the watch of a delegate of ours; the label of an external one
    is_external: bool
    awaits: str | None  # see `watches.awaited`


class Delegate(Tool[DelegateArguments, DelegatePlan]):
    name = "delegate"
    description = (
        "Hand a self-contained task to a fresh agent and get its answer. Several in one reply run "
        "in parallel."
    )
    arguments = DelegateArguments
    plan = DelegatePlan
    kind = "wait"
    parallel = True

    def kind_of(self, plan: DelegatePlan) -> Kind:
        return "command" if plan.is_external else "wait" if plan.awaits else "journal"

    async def prepare(self, call: Call, args: DelegateArguments) -> DelegatePlan:
        parent = call.session
        if args.timeout is not None and args.timeout <= 0:
            raise ToolError("timeout is a number of seconds above 0. Leave it out for the default.")
        children.check_room(parent, "delegate")
        if args.agent:
            return await _prepare_external(call, args)
        most_steps = children.DELEGATE_STEPS
        settings = await children.settings_for(parent, args.model, args.tools, most_steps)
        sessions = parent.runtime.sessions
        name = sessions.suggest_name(args.task, parent.project)
        if args.worktree:
            if settings.sandbox == "read-only":
                raise ToolError("A read-only session cannot make a worktree. Leave it out.")
            root = await worktrees.create_confined(call, name)
            settings = replace(settings, workspace=root, identity=disk.identity(root))
            name = sessions.suggest_name(args.task, parent.project)  # a sibling may have taken it
        child = children.create(parent, name, "delegate", settings, args.task)
        if args.worktree:
            worktrees.set_up(child)
        started = delegates.start(parent, child, args.task, args.timeout)
        return DelegatePlan(started.id, False, None if args.background else started.id)

    async def perform(self, call: Call, plan: DelegatePlan) -> Outcome:
        if plan.is_external:
            return await _perform_external(call, plan)
        session, name = call.session, plan.child.removeprefix("@")
        if plan.awaits:
            with session.waiting(f"its delegate {name}"):
                ended = await watches.await_end(session, plan.child)
            if ended:
                return Outcome(ended.summary, failed=bool(ended.exit_code))
        return Outcome(f"Delegate {name} is at work. Its answer will come as a notice.")

    async def examine(self, call: Call, plan: DelegatePlan) -> Evidence:
        if not plan.is_external:
            return Evidence("unknown")
        if _job_of(call):
            return Evidence("running")  # from here on, the job's own watch answers for it
        return await commands.examine(call, plan.child)


async def _prepare_external(call: Call, args: DelegateArguments) -> DelegatePlan:
    session = call.session
    if args.tools is not None or args.model or args.worktree:
        raise ToolError("An external agent takes no tools, model or worktree. Leave those out.")
    if "shell" not in (session.tools or ()):
        raise ToolError("An external agent can run commands, and you cannot. Leave `agent` out.")
    timeout_s = min(args.timeout or delegates.DEFAULT_TIMEOUT_S, delegates.LONGEST_TIMEOUT_S)
    call.prepared = await external.launch_for(call, args.agent, args.task, timeout_s)
    await session.workspace.accept()
    if len(_external_processes(session)) >= (limit := session.config.team.max_children):
        raise ToolError(
            f"You have {limit} external agents at work, which is the limit (team.max_children). "
            "Wait for one, or end one with job(kill)."
        )
    label = f"{args.agent}: {one_line(args.task)}"
    return DelegatePlan(label, True, None if args.background else call.key)


def _external_processes(session: Session) -> set[str]:
    """Its agents' jobs, and the calls that are about to start one."""
    jobs = (each.detail for each in session.state.running.values())
    starting = (c for c in session.calls.values() if c.pending.intent and c.prepared)
    return {each["process"] for each in jobs if each.get("agent")} | {
        call.key for call in starting if call.pending.request.name == Delegate.name
    }


def _job_of(call: Call) -> str | None:
    jobs = call.session.state.jobs.items()
    return next((name for name, each in jobs if each.started.detail["process"] == call.key), None)


async def _perform_external(call: Call, plan: DelegatePlan) -> Outcome:
    session = call.session
    if call.prepared:
        await session.runtime.keeper.start(call.prepared)
    name = _job_of(call) or commands.start_job(call, plan.child, agent=True).id
    if plan.awaits:
        try:
            with session.interruptible(), session.waiting(f"its delegate, job {name}"):
                if await watches.await_end(session, name):
                    return job.report(session, name)
        except Interruption:
            await commands.end_tree(session, call.key)
            raise
    return Outcome(f"It is at work as job {name}. Its answer will come as a notice.")


TOOL = Delegate()
