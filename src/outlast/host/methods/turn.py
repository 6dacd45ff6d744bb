"""Holding and interrupting a session's work."""

from typing import TYPE_CHECKING

from outlast.agent import control
from outlast.errors import UsageError
from outlast.host.methods import SessionParams, change, repeatable
from outlast.journal.events import CompactionAsked

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


class Stop(SessionParams):
    force: bool = False


class Compact(SessionParams):
    focus: str = ""


@change
async def interrupt(host: Host, params: SessionParams) -> None:
    control.interrupt(host.sessions.load(params.session))


@change
async def suspend(host: Host, params: SessionParams) -> None:
    control.hold(host.sessions.load(params.session), "suspended")


@change
async def stop(host: Host, params: Stop) -> None:
    control.hold(host.sessions.load(params.session), "stopped", force=params.force)


@change
async def archive(host: Host, params: SessionParams) -> None:
    control.archive(host.sessions.load(params.session))


@repeatable
async def halted(host: Host, params: SessionParams) -> object:
    """Answers once an interrupt, suspension, stop or archive has been carried out."""
    await control.halted(host.sessions.load(params.session))
    return host.sessions.info(params.session)


@change
async def compact(host: Host, params: Compact) -> None:
    session = host.sessions.load(params.session)
    if len(session.state.context) < 2:
        raise UsageError(f"{session.name} has nothing to compact yet.")
    session.record(CompactionAsked(params.focus))
