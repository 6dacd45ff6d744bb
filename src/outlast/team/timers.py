"""Timers: watches that end at a time on the wall clock, whichever host is running by then."""

import time
from typing import TYPE_CHECKING

from outlast.errors import ToolError
from outlast.journal.events import Ended, Started

if TYPE_CHECKING:
    from outlast.agent.session import Session

MOST_PENDING = 20
LONGEST_S = 30 * 86_400


def start(session: Session, seconds: float, note: str) -> Started:
    if not 0 < seconds <= LONGEST_S:
        raise ToolError(f"Give `seconds`, above 0 and at most {LONGEST_S} (30 days).")
    if sum(each.kind == "timer" for each in session.state.running.values()) >= MOST_PENDING:
        raise ToolError(f"You have {MOST_PENDING} timers. Stop one with team(stop) first.")
    name = f"timer-{session.state.seq}"
    label = f"after {seconds:g} s: {note[:2_000]}".removesuffix(": ")
    return session.record(Started(name, "timer", label, {"due": time.time() + seconds}))


async def watch(session: Session, started: Started) -> None:
    running = session.state.running
    if not await session.until(lambda: started.id not in running, started.detail["due"]):
        session.record(Ended(started.id, "Fired"))
        session.notify(f"Your timer fired, {started.label}")


async def end(session: Session, started: Started) -> None:
    if started.id in session.state.running:
        session.record(Ended(started.id, "Cancelled"))
