"""What a person, or a parent session, can do to a session."""

import asyncio
from collections.abc import Iterable

from outlast import extensions
from outlast.agent import asking, calls, watches
from outlast.agent.session import Session
from outlast.errors import Conflict, NotFound, UsageError
from outlast.journal.events import (
    Asked,
    Choice,
    Decided,
    Held,
    Hold,
    Interrupted,
    Resolved,
    Resumed,
    Started,
)
from outlast.team import children
from outlast.tools.base import Call, Outcome

RECLAIMED = "reclaimed by its parent"
_TOLD = {
    "done": "The user says that it did take effect. Do not repeat it.",
    "skip": "The user chose to go on without it. It may or may not have taken effect.",
}


def interrupt(session: Session) -> None:
    state = session.state
    if state.next_step() == "ask" and not state.in_turn:
        asking.deliver(session)  # or the message that was about to start a turn would start one
    if (state.in_turn or state.calls or state.compaction_asked) and not state.interrupting:
        session.record(Interrupted())
        for started in watches.awaited(session):
            if started.kind == "delegate":
                reclaim(session, started)


def reclaim(parent: Session, delegate: Started) -> None:
    child = parent.runtime.sessions.load(delegate.detail["session"])
    if not child.state.ended:
        hold(child, "stopped", RECLAIMED, force=bool(parent.state.hold and parent.state.hold.force))


def hold(session: Session, kind: Hold, reason: str = "", *, force: bool = False) -> None:
    """Suspending lets what is in flight finish. Stopping and archiving end all that it owns."""
    state = session.state
    if kind in ("stopped", "archived"):
        interrupt(session)
    elif state.ended:
        return
    if state.hold is None or state.hold.hold != "archived":
        session.record(Held(kind, reason, force))


def archive(session: Session) -> None:
    """With its delegates, but for one whose worktree may hold work that is still to be merged."""
    hold(session, "archived")
    sessions = session.runtime.sessions
    for info in sessions.all():
        if (info.parent, info.role, info.workspace) == (session.id, "delegate", session.root):
            archive(sessions.load(info.id))


def resume(session: Session, *, retry: bool) -> None:
    """Lift a hold. With `retry`, also take up a turn that failed or was interrupted."""
    state = session.state
    if state.hold and state.hold.hold == "archived":
        session.runtime.sessions.check_name(session.name, session.project)
    unfinished = state.last_turn is not None and state.last_turn.outcome != "done"
    retry = retry and unfinished and state.has_model and not state.in_turn and bool(state.context)
    if state.hold or retry:
        session.record(Resumed(retry))


async def halted(session: Session) -> None:
    """Return once an interrupt, a suspension or a stop has been carried out."""
    state = session.state

    def is_under_way() -> bool:
        return bool(state.interrupting or state.finishing or (state.ended and state.running))

    await session.until(lambda: state.contradiction or not is_under_way())
    if state.ended:
        await session.runtime.keeper.end_owner(session.id)
        await extensions.release(session)
    if state.hold and state.hold.hold == "archived":
        await session.runtime.sandboxes.release(session.id)
        session.runtime.give_secrets(session, {})


async def halt_all(sessions: Iterable[Session]) -> None:
    """For `host stop`: end every turn and process. Timers wait for the next host."""

    async def halt(session: Session) -> None:
        state = session.state
        working = state.in_turn or state.calls or state.next_step()
        if (working and not state.parked and not state.hold) or _processes(session):
            if not state.hold:
                session.record(Held("suspended", "the host was stopped"))
            if not state.parked:
                interrupt(session)
        await asyncio.gather(*(watches.end(session, each) for each in _processes(session)))
        await session.until(lambda: not state.interrupting or state.contradiction)

    await asyncio.gather(*map(halt, sessions))


def _processes(session: Session) -> list[Started]:
    return [each for each in session.state.running.values() if each.kind != "timer"]


def resolve(session: Session, choice: Choice, note: str = "", call: str | None = None) -> None:
    family = [session, *children.delegates_of(session)]
    parked = [each for one in family for each in one.state.parked if call in (None, each.call)]
    if not parked:
        raise Conflict(f"{session.name} has no parked call. `outlast ls` shows its state.")
    session = session.runtime.sessions.load(parked[0].session)
    pending = session.state.calls[parked[0].call]
    lost, keeper = Call(session, pending).key, session.runtime.keeper
    session.record(Resolved(parked[0].call, choice, session.redact(note)))
    session.journal.after_commit(lambda: keeper.drop(lost, keep_output=True))
    if choice != "retry":
        text = f"The outcome was lost in a crash. {parked[0].evidence}\n{_TOLD[choice]} {note}"
        calls.record_result(session, pending, Outcome(text.strip(), failed=choice == "skip"))


def decide(
    session: Session, approval: str | None, *, allow: bool, remember: bool, note: str
) -> Asked:
    family = [session, *children.delegates_of(session)]
    asked = [each for one in family for each in one.state.approvals.values()]
    pending = [each for each in asked if approval in (None, each.id)]
    if not pending:
        raise NotFound(f"{session.name} is not waiting for that approval. See `outlast ls`.")
    if len(pending) > 1:
        choices = "; ".join(f"{each.id} ({each.kind} {each.subject[:60]})" for each in pending)
        raise UsageError(f"{session.name} is waiting for several approvals. Name one: {choices}")
    asker = session.runtime.sessions.load(pending[0].session)
    asker.record(Decided(pending[0].id, allow, remember, asker.redact(note)))
    return pending[0]
