"""What a guest's bridge needs so that no result, and no question, is lost between two agents."""

import time
from typing import TYPE_CHECKING

from outlast.errors import NotFound
from outlast.host import opening
from outlast.host.methods import SessionParams, query, repeatable
from outlast.journal.events import Asked, Called, Parked, Result
from outlast.journal.events.guests import Handed

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host

# What is owed goes out with the guest's next result, so it is always among the latest calls.
RECENT_CALLS = 200
_RUN_PROGRAMS = ("shell", "check", "job", "terminal")


class Wait(SessionParams):
    call: str
    after: int
    known: tuple[int, ...] = ()  # the questions that the caller has seen
    timeout: float | None = None
    env: dict[str, str] | None = None  # offered in case the session's secrets were lost


class Hand(SessionParams):
    calls: tuple[str, ...]


@repeatable
async def wait(host: Host, params: Wait) -> object:
    """The call's `Result`, or a new `Asked` or `Parked` in its way. None after the timeout."""
    session = host.sessions.load(params.session)
    state = session.state
    if params.env and session.missing_key:
        opening.supply(host, session, params.env)

    def question() -> Asked | Parked | None:
        pending = state.calls[params.call]
        # A program's request for a domain names no call.
        callers = (params.call, None) if pending.request.name in _RUN_PROGRAMS else (params.call,)
        found = [pending.parked, *(a for a in state.approvals.values() if a.call in callers)]
        return next((each for each in found if each and each.seq not in params.known), None)

    deadline = None if params.timeout is None else time.time() + params.timeout
    await session.until(lambda: params.call not in state.calls or question(), deadline)
    if params.call in state.calls:
        return question()
    for result in host.journal.read(session=session.id, types=[Result], after=params.after):
        if result.call == params.call:
            return result
    raise NotFound(f"{session.name} has no call {params.call}.")


@repeatable
async def handed(host: Host, params: Hand) -> None:
    host.sessions.load(params.session).record(Handed(params.calls))


@query
async def owed(host: Host, params: SessionParams) -> object:
    """The `Called` of each call whose result, stored or still to come, has not been handed over."""
    read = host.journal.read
    calls = read(session=params.session, types=[Called], limit=RECENT_CALLS, newest_first=True)
    receipts = read(session=params.session, types=[Handed], after=calls[-1].seq) if calls else ()
    done = {call for receipt in receipts for call in receipt.calls}
    return [called for called in reversed(calls) if called.request.id not in done]
