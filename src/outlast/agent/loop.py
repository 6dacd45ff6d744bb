"""The agent loop: ask, record, act, record. It has no state, so it can start anywhere."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from outlast.agent import asking, calls, watches
from outlast.agent.interruption import Interruption
from outlast.errors import OutlastError
from outlast.journal.events import Held, TurnEnded

if TYPE_CHECKING:
    from outlast.agent.session import Session

log = logging.getLogger(__name__)


def supervise(session: Session) -> None:
    """Start whatever the session's state calls for and is not yet running."""
    state, tasks = session.state, session.tasks
    if not session.runtime.running or state.contradiction:
        return
    for started in state.running.values():
        if started.id not in tasks:
            _spawn(session, started.id, watches.watch, started)
    if not state.has_model:  # a client's calls do not wait for each other
        for pending in state.runnable_calls():
            if pending.place not in tasks:
                _spawn(session, pending.place, calls.run_call, pending)
    if "loop" not in tasks and _own_step(session):
        _spawn(session, "loop", _drive)


async def _drive(session: Session) -> None:
    while session.runtime.running and (step := _own_step(session)):
        try:
            with contextlib.suppress(Interruption):
                if step == "ask":
                    await asking.ask(session)
                elif step == "calls":
                    await calls.run_next_calls(session)
                elif step == "compact":
                    await asking.compact_on_request(session)
                elif step == "close":
                    session.record(TurnEnded("interrupted"))
                else:
                    await watches.end_all(session)
        except OutlastError as error:  # its folder, its configuration: a person can mend it
            if session.state.hold or session.state.interrupting:
                raise
            session.record(Held("paused", str(error)))


def _own_step(session: Session) -> str | None:
    step = session.state.next_step()
    return step if session.state.has_model or step != "calls" else None


def _spawn(
    session: Session, name: str, work: Callable[..., Coroutine[Any, Any, None]], *args: object
) -> None:
    def finished(task: asyncio.Task[None]) -> None:
        del session.tasks[name]
        if task.cancelled():
            return
        if error := task.exception():
            # A fault of ours stops this session only, and only until the next host.
            log.error("Session %s failed", session.id, exc_info=error)
            session.state.contradiction = (
                f"Outlast failed here ({error!r}; see {session.home.host_log}). "
                "`outlast host refresh` tries again."
            )
        session.changed()

    session.tasks[name] = task = asyncio.create_task(work(session, *args))
    task.add_done_callback(finished)
