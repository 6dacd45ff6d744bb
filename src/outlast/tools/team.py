"""The `team` tool: presence, waiting, timers, and control of one's own children."""

import time
from typing import Annotated, Literal

from msgspec import Meta, Struct

from outlast.agent import control
from outlast.agent.session import Session
from outlast.errors import ToolError
from outlast.journal.events import Ended, Kind
from outlast.team import children, mail, presence, timers
from outlast.tools.base import Arguments, Call, Outcome, Tool

DEFAULT_WAIT_S = 900
Action = Literal["list", "wait", "timer", "stop", "kill", "resume"]


class TeamArguments(Arguments):
    action: Action
    name: Annotated[str, Meta(description="Your delegate, peer or timer")] = ""
    seconds: float | None = None
    note: Annotated[str, Meta(description="What the timer will tell you")] = ""


class TeamPlan(Struct):
    text: str = ""  # the result, for what was done at once
    halting: str | None = None
    deadline: float | None = None


class Team(Tool[TeamArguments, TeamPlan]):
    name = "team"
    description = (
        "list: who works here, on what. wait: sleep until mail or a notice comes. timer: be woken "
        "after some seconds. stop, kill (at once), resume: your own children."
    )
    arguments = TeamArguments
    plan = TeamPlan
    kind = "journal"

    def kind_of(self, plan: TeamPlan) -> Kind:
        return "wait" if plan.halting or plan.deadline else "journal"

    async def prepare(self, call: Call, args: TeamArguments) -> TeamPlan:
        session = call.session
        if args.action == "list":
            return TeamPlan(presence.describe(session))
        if args.action == "wait":
            return TeamPlan(deadline=time.time() + (args.seconds or DEFAULT_WAIT_S))
        if args.action == "timer":
            timer = timers.start(session, args.seconds or 0, args.note)
            return TeamPlan(f"Set {timer.id}. You can end your turn; it will wake you.")
        named = session.state.running.get(args.name)
        if named and named.kind == "timer" and args.action != "resume":
            session.record(Ended(named.id, "Cancelled"))
            return TeamPlan(f"Cancelled {named.id}.")
        child = _own_child(session, args.name)
        if args.action == "resume":
            return TeamPlan(_resume(session, child))
        # An earlier hold keeps its reason, or stopping would be a way to lift the user's.
        reason = child.state.hold.reason if child.state.hold else control.RECLAIMED
        control.hold(child, "stopped", reason, force=args.action == "kill")
        return TeamPlan(f"{child.name} is stopped, with all its processes.", halting=child.id)

    async def perform(self, call: Call, plan: TeamPlan) -> Outcome:
        session = call.session
        if plan.halting:
            await control.halted(session.runtime.sessions.load(plan.halting))
        if plan.deadline:
            with session.waiting("mail"):
                came = await session.until(lambda: session.state.inbox, plan.deadline)
            return Outcome("Something has come." if came else "Nothing came in that time.")
        return Outcome(plan.text)


def _own_child(session: Session, name: str) -> Session:
    child = mail.find(session, name)
    if child.state.created.parent != session.id:
        raise ToolError(f"{child.name} is not your child. You can only send it mail.")
    return child


def _resume(session: Session, child: Session) -> str:
    hold = child.state.hold
    if child.state.created.role == "delegate":
        raise ToolError("To give a finished delegate more to do, send it mail.")
    if hold and hold.reason != control.RECLAIMED:
        cause = hold.reason or "by the user"
        raise ToolError(f"{child.name} is {hold.hold} ({cause}). Only the user can resume it.")
    children.align(session, child)
    control.resume(child, retry=True)
    return f"{child.name} goes on."


TOOL = Team()
