"""What a session is doing, in the words that people see."""

import functools
from typing import TYPE_CHECKING

from outlast.agent import compaction
from outlast.agent.state import SessionState
from outlast.display import describe_call, one_line
from outlast.journal.events import Asked, Parked
from outlast.journal.summary import SessionInfo, State
from outlast.team import children

if TYPE_CHECKING:
    from outlast.agent.session import Session

_describe = functools.lru_cache(maxsize=128)(describe_call)


def is_live(state: SessionState) -> bool:
    """Whether a new host must load it: it has something to do, or to keep watching."""
    return bool(state.running or state.next_step())


def summarize(session: Session) -> SessionInfo:
    state, settings, created = session.state, session.settings, session.state.created
    family = [session, *children.delegates_of(session)]
    approvals = [asked for member in family for asked in member.state.approvals.values()]
    parked = [call for member in family for call in member.state.parked]
    needs_key = next((each.missing_key for each in family if each.awaits_key), None)
    word, detail = _state_of(session, approvals, parked, needs_key)
    last_turn, last_call = state.last_turn, state.last_call
    return SessionInfo(
        id=session.id,
        name=session.name,
        role=created.role,
        parent=created.parent,
        workspace=settings.workspace,
        identity=settings.identity,
        project=settings.project,
        origin=created.origin,
        state=word,
        detail=detail,
        needs_key=needs_key,
        outcome=last_turn.outcome if last_turn else None,
        answer=last_turn.text[:200] if last_turn else "",
        task=one_line(state.task, 200),
        last_action=_describe(last_call.name, last_call.arguments) if last_call else "",
        changed_files=state.changed_files,
        model=settings.endpoint.model if settings.endpoint else None,
        sandbox=settings.sandbox,
        backend=settings.backend,
        steps=state.steps,
        usage=state.usage,
        cost_usd=state.cost_usd,
        context_tokens=state.measured_tokens,
        context_window=compaction.known_window(session),
        queued=len(state.inbox),
        unread=state.mailbox.unread,
        conflicts=state.conflicts,
        approvals=approvals,
        parked=parked,
        running=list(state.running.values()),
        created=created.time,
        updated=state.updated,
        seq=state.seq,
    )


def _state_of(
    session: Session, approvals: list[Asked], parked: list[Parked], needs_key: str | None
) -> tuple[State, str]:
    state, runtime = session.state, session.runtime
    step = state.next_step()
    if state.contradiction:
        return "parked", f"{state.contradiction} Fork it from an earlier step, or archive it."
    if step and runtime.journal.trouble:
        return "waiting", str(runtime.journal.trouble)
    if state.interrupting or step == "wind_up":
        return "working", "stopping"
    for call in state.finishing:
        asking = ", which waits for approval" if state.approvals else ""
        return (
            "suspended",
            f"finishing {_describe(call.request.name, call.request.arguments)}{asking}",
        )
    if state.hold:
        return state.hold.hold, state.hold.reason
    if parked:
        return "parked", f"nobody can tell whether a {parked[0].tool} call took effect"
    if step is None:
        return "idle", ""
    if not runtime.running:
        return "waiting", f"for `outlast resume {session.name}`"
    if needs_key:
        return "waiting", f"for its key: set {needs_key} and run `outlast resume {session.name}`"
    for asked in approvals:
        return "waiting", f"for approval of {asked.kind} {one_line(asked.subject)}"
    return ("waiting", f"for {session.waits[-1]}") if session.waits else ("working", "")
