"""Jobs, terminals, timers and delegates: begun by `Started`, followed until `Ended`.

Each kind's module has two coroutines, both taking the session and the `Started` event:
`watch` waits for the end, then records `Ended` and any notice together, as `finish` does;
`end` brings the end about, and is safe to call twice. Every new host calls `watch` again.
"""

import asyncio
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from outlast.journal.events import Ended, Started

if TYPE_CHECKING:
    from outlast.agent.session import Session

_MODULES = {
    "job": "outlast.tools.job",
    "terminal": "outlast.tools.terminal",
    "timer": "outlast.team.timers",
    "delegate": "outlast.team.delegates",
}


async def watch(session: Session, started: Started) -> None:
    await session.journal.commit()
    await importlib.import_module(_MODULES[started.kind]).watch(session, started)
    assert started.id not in session.state.running, f"{started.kind} watch left no Ended"


def awaited(session: Session) -> list[Started]:
    """The watches that a call in flight waits for: its plan's `awaits` is their id or process."""
    plans = [call.intent.plan for call in session.state.calls.values() if call.intent]
    names = {plan.get("awaits") for plan in plans if isinstance(plan, dict)} - {None}
    running = session.state.running.values()
    return [each for each in running if names & {each.id, each.detail.get("process")}]


def finish(session: Session, ended: Ended, notice: Callable[[], str], *, wake: bool) -> None:
    """Record the end. The model hears of it once: by the call that waits for it, or by a notice."""
    told = not session.state.interrupting and any(each.id == ended.id for each in awaited(session))
    session.record(ended)
    if not told:
        session.notify(notice(), wake=wake)


async def await_end(session: Session, name: str, deadline: float | None = None) -> Ended | None:
    """None if the deadline comes first, or mail whose sender sleeps until it is answered."""
    state = session.state
    await session.until(
        lambda: name not in state.running or any(mail.awaited for mail in state.inbox.values()),
        deadline,
    )
    if name in state.running:
        return None
    return session.journal.read(
        key=f"watch:{name}", session=session.id, types=[Ended], limit=1, newest_first=True
    )[0]


async def end(session: Session, started: Started) -> None:
    await importlib.import_module(_MODULES[started.kind]).end(session, started)
    await session.until(lambda: started.id not in session.state.running)


async def end_all(session: Session) -> None:
    await session.journal.commit()
    await asyncio.gather(*(end(session, each) for each in list(session.state.running.values())))
