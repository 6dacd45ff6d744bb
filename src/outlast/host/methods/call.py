"""Tool calls: a person's word on one, and calls that a client makes itself."""

import os
from typing import TYPE_CHECKING, Any

import msgspec

from outlast.agent import control
from outlast.errors import Conflict, NotFound, UsageError
from outlast.host.methods import SessionParams, change, repeatable
from outlast.journal.events import Called, Cancelled, Choice, Result
from outlast.messages import ToolCall
from outlast.tools import registry

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


class Resolve(SessionParams):
    choice: Choice
    note: str = ""
    call: str | None = None


class Decide(SessionParams):
    allow: bool
    approval: str | None = None  # may be left out when only one is pending
    remember: bool = False
    note: str = ""


class Make(SessionParams):
    tool: str
    arguments: dict[str, Any]


class Await(SessionParams):
    call: str
    after: int = 0


@change
async def resolve(host: Host, params: Resolve) -> object:
    control.resolve(host.sessions.load(params.session), params.choice, params.note, params.call)
    return host.sessions.info(params.session)


@change
async def decide(host: Host, params: Decide) -> object:
    session = host.sessions.load(params.session)
    asked = control.decide(
        session, params.approval, allow=params.allow, remember=params.remember, note=params.note
    )
    return {"session": host.sessions.info(session.id), "asked": asked}


@repeatable
async def tools(host: Host, params: SessionParams) -> object:
    found = await registry.tools_of(host.sessions.load(params.session))
    return [tool.spec for tool in found.values()]


@change
async def make(host: Host, params: Make) -> object:
    """A guest's call. Answers with what `call.result` takes."""
    session = host.sessions.load(params.session)
    if session.state.has_model:
        raise UsageError(f"{session.name} has a model of its own. Send it a message instead.")
    if hold := session.state.hold:
        raise Conflict(f"{session.name} is {hold.hold}. Run `outlast resume {session.name}`.")
    arguments = msgspec.json.encode(params.arguments).decode()
    called = session.record(Called(ToolCall(os.urandom(6).hex(), params.tool, arguments)))
    return {"session": session.id, "call": called.request.id, "after": called.seq}


@change
async def cancel(host: Host, params: Await) -> None:
    """Ends one of a guest's calls as an interrupt would. One that is over is no error."""
    session = host.sessions.load(params.session)
    if params.call in session.state.calls and not session.state.has_model:
        session.record(Cancelled(params.call))


@repeatable
async def result(host: Host, params: Await) -> object:
    """Waits for the call's `Result`, or answers with its `Parked`."""
    session = host.sessions.load(params.session)
    calls = session.state.calls
    await session.until(lambda: params.call not in calls or calls[params.call].parked)
    if params.call in calls:
        return calls[params.call].parked
    for event in host.journal.read(session=session.id, types=[Result], after=params.after):
        if event.call == params.call:
            return event
    raise NotFound(f"{session.name} has no call {params.call}.")
