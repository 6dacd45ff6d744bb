"""Background jobs: the `job` tool, and the watch that reports a job's end once."""

import contextlib
import time
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from outlast.agent import watches
from outlast.display import one_line
from outlast.errors import OutlastError, ToolError
from outlast.journal.events import Ended, JobRead, Kind, Started
from outlast.process import spool
from outlast.tools import commands
from outlast.tools.base import LIMIT_BYTES, LIMIT_LINES, Arguments, Call, Outcome, Tool

if TYPE_CHECKING:
    from outlast.agent.session import Session

DEFAULT_WAIT_S = 300
NOTICE_BYTES, NOTICE_LINES = 4_000, 60
Action = Literal["list", "read", "wait", "kill"]


class JobArguments(Arguments):
    action: Action
    id: str = ""
    timeout: Annotated[float, Meta(description="Seconds to wait")] | None = None


class JobPlan(Struct):
    action: Action
    id: str
    awaits: str | None  # see `watches.awaited`
    deadline: float


class Job(Tool[JobArguments, JobPlan]):
    name = "job"
    description = "Background jobs: list them, read one's new output, wait for its end, or kill it."
    arguments = JobArguments
    plan = JobPlan
    kind = "wait"

    def kind_of(self, plan: JobPlan) -> Kind:
        return "wait" if plan.awaits else "read"

    async def prepare(self, call: Call, args: JobArguments) -> JobPlan:
        jobs = call.session.state.jobs
        name = args.id if args.id in jobs else f"j{args.id}"
        if args.action != "list" and name not in jobs:
            known = ", ".join(list(jobs)[-20:]) or "none yet; start one with shell(background)"
            raise ToolError(f"There is no job {args.id!r}. Your jobs: {known}.")
        timeout_s = (
            DEFAULT_WAIT_S if args.timeout is None or args.action != "wait" else args.timeout
        )
        if not 0 <= timeout_s < float("inf"):
            raise ToolError("timeout is a number of seconds, from 0. Leave it out for the default.")
        awaits = name if args.action in ("wait", "kill") else None
        return JobPlan(args.action, name, awaits, time.time() + timeout_s)

    async def perform(self, call: Call, plan: JobPlan) -> Outcome:
        session = call.session
        if plan.action == "list":
            return Outcome(await _listing(session))
        job = session.state.jobs[plan.id]
        if plan.action == "kill" and job.ended is None:
            await end(session, job.started)
        if plan.awaits:
            with session.waiting(f"job {plan.id}"):
                await watches.await_end(session, plan.id, plan.deadline)
        return report(session, plan.id)


def report(session: Session, name: str) -> Outcome:
    output = _new_output(session, name, LIMIT_BYTES, LIMIT_LINES) or "(no new output)"
    ended = session.state.jobs[name].ended
    state = ended.summary if ended else "Still running"
    return Outcome(f"{output}\n[{state}]", exit_code=ended.exit_code if ended else None)


async def _listing(session: Session) -> str:
    lines = []
    for name, job in list(session.state.jobs.items()):
        state = job.ended.summary if job.ended else "running"
        lines.append(f"{name} ({state}): {one_line(job.started.label)}")
        if job.ended is None:
            members = await session.runtime.keeper.members(job.started.detail["process"])
            lines += [f"  pid {each.pid}: {one_line(each.command)}" for each in members[:20]]
    for port in await session.runtime.sandboxes.ports(session.id):
        lines.append(f"Port {port.inside} is open to the user at localhost:{port.outside}")
    return "\n".join(lines[-200:]) or "No jobs."


def _new_output(session: Session, name: str, limit_bytes: int, limit_lines: int) -> str:
    job = session.state.jobs[name]
    process = job.started.detail["process"]
    output = spool.summarize(session.home, process, limit_bytes, limit_lines, job.read_bytes)
    if output.total_bytes > job.read_bytes:
        session.record(JobRead(name, output.total_bytes))
    more = f"\n[More of it is in {output.path}]" if output.dropped_bytes else ""
    text = output.text.rstrip("\n") + more
    # An agent's stdout is its answer. Its stderr is progress, which matters only without one.
    if job.started.detail.get("agent") and not (job.ended and job.ended.exit_code == 0 and text):
        progress = spool.summarize(session.home, process, NOTICE_BYTES, NOTICE_LINES, stream="err")
        text = f"{progress.text}\n{text}".strip()
    return text


async def watch(session: Session, started: Started) -> None:
    runtime, process = session.runtime, started.detail["process"]
    with contextlib.suppress(OutlastError):  # its folder may be gone; its end is still reported
        session.workspace.job_started(session.id, started.id, started.label)
    ending = await runtime.keeper.wait(process)
    await runtime.keeper.wait_tree(process)
    note = await runtime.sandboxes.settle(session, process, restore=False)
    with contextlib.suppress(OutlastError):
        await session.workspace.job_ended(session.id, started.id)
    if started.detail["leftovers"]:
        summary, code = "Its processes are gone", None
    elif ending is None:
        summary, code = "Lost, with no exit record: it may not have finished its work", None
    else:
        summary, code = commands.describe_exit(ending), commands.exit_code(ending)
        if loss := commands.describe_loss(ending):
            summary += f". {loss.removesuffix('.')}"

    def notice() -> str:
        is_answer = started.detail.get("agent")
        limits = (LIMIT_BYTES, LIMIT_LINES) if is_answer else (NOTICE_BYTES, NOTICE_LINES)
        output = _new_output(session, started.id, *limits)
        title = f"Job {started.id} ({one_line(started.label)}) ended. {summary}."
        return "\n".join(filter(None, (title, output)))

    by_itself = not started.detail["leftovers"] and not (ending and ending.ended)
    watches.finish(session, Ended(started.id, summary, code), notice, wake=by_itself)
    if note:  # apart from the notice, which a model that is waiting for the job does not get
        session.notify(note, wake=False)
    session.journal.after_commit(lambda: runtime.keeper.drop(process, keep_output=True))


async def end(session: Session, started: Started) -> None:
    await commands.end_tree(session, started.detail["process"])


TOOL = Job()
