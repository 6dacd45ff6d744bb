"""A delegate, as its parent's watch: it ends with the child's answer, reported once."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from outlast.agent import control, watches
from outlast.agent.context import clip
from outlast.display import one_line
from outlast.journal.events import Ended, Started, TurnEnded
from outlast.team import children

if TYPE_CHECKING:
    from outlast.agent.session import Session

DEFAULT_TIMEOUT_S = 1_800
LONGEST_TIMEOUT_S = 4 * 3_600
ANSWER_CHARS = 30_000


def watch_of(child: Session) -> str:
    return f"@{child.name}"


def start(parent: Session, child: Session, task: str, timeout_s: float | None = None) -> Started:
    timeout_s = min(timeout_s or DEFAULT_TIMEOUT_S, LONGEST_TIMEOUT_S)
    detail = {"session": child.id, "timeout_s": timeout_s}
    return parent.record(Started(watch_of(child), "delegate", one_line(task), detail))


def is_own(parent: Session, other: Session) -> bool:
    return (other.state.created.role, other.state.created.parent) == ("delegate", parent.id)


def can_recall(parent: Session, other: Session) -> bool:
    """Mail from its parent sets a delegate to work again, unless the user stopped it."""
    hold = other.state.hold
    finished = bool(hold and hold.hold == "stopped" and hold.reason)
    return finished and is_own(parent, other) and watch_of(other) not in parent.state.running


def recall(parent: Session, child: Session, question: str) -> None:
    control.resume(child, retry=False)
    start(parent, child, question)


def _is_over(child: Session) -> bool:
    state = child.state
    if state.hold:
        return state.hold.hold != "suspended"
    expecting = any(each.kind in ("delegate", "timer") for each in state.running.values())
    return not (state.mid_turn or state.next_step() or expecting)


async def watch(parent: Session, started: Started) -> None:
    child = parent.runtime.sessions.load(started.detail["session"])
    state = child.state
    over = False
    # On the loop's clock, and afresh for each host: a night with the lid closed is no work done.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(started.detail["timeout_s"]):
            over = await child.until(lambda: _is_over(child))
    if not state.ended:
        reason = "ran out of time" if not over else state.hold.reason if state.hold else "finished"
        control.hold(child, "stopped", reason)
    await control.halted(child)
    reason = state.hold.reason if state.hold else ""
    done = reason == "finished" and state.last_turn and state.last_turn.outcome == "done"
    report = _report(child, started, reason)
    ended = Ended(started.id, report, 0 if done else 1)
    watches.finish(parent, ended, lambda: report, wake=reason != control.RECLAIMED)


def _report(child: Session, started: Started, reason: str) -> str:
    state = child.state
    turn = state.last_turn
    if reason != "finished" or turn is None:
        cause = reason or "by the user"
        text = f"Delegate {child.name} was stopped after {state.steps} steps: {cause}"
    else:
        verb = "finished" if turn.outcome == "done" else f"ended ({turn.outcome})"
        # Mail or a notice may have woken it after its real answer, to say only "Noted".
        turns = child.journal.read(session=child.id, types=[TurnEnded], after=started.seq)
        answers = "\n\n".join(each.text for each in turns)
        text = f"Delegate {child.name} {verb}:\n{clip(answers, ANSWER_CHARS)}"
    stopped_at = state.hold.seq if state.hold else state.seq
    for job in state.jobs.values():
        if job.ended and job.ended.seq > stopped_at:
            text += f"\nIts job `{one_line(job.started.label)}` was still running, and was ended."
    if state.changed_files:
        text += f"\nIt changed, most recently: {', '.join(state.changed_files)}"
    _, parent, *_ = children.lineage(child)
    if child.root != parent.root:
        text += f"\nIts work is in {child.root}. The user can run `outlast merge {child.name}`."
    return text


async def end(parent: Session, started: Started) -> None:
    control.reclaim(parent, started)
