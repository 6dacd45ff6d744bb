"""Messages from the user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from outlast.agent import control
from outlast.errors import UsageError
from outlast.host import opening
from outlast.host.methods import SessionParams, change
from outlast.journal.events import Queued
from outlast.messages import Image
from outlast.team import mail

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


class Send(SessionParams):
    text: str
    images: tuple[Image, ...] = ()
    env: dict[str, str] | None = None  # offered in case the session's keys were lost
    resume: bool = False  # lift a hold too, as typing in a chat does


@change
async def send(host: Host, params: Send) -> object:
    """Answers as `session.start` does."""
    session = host.sessions.load(params.session)
    if not params.text.strip() and not params.images:
        raise UsageError("The message is empty. Say what the session should do.")
    mail.check_size(params.text, params.images)
    if params.env:
        opening.supply(host, session, params.env)
    after = session.state.seq
    if params.resume:
        control.resume(session, retry=False)
    message = session.record(Queued("user", session.redact(params.text), params.images))
    return {"session": host.sessions.info(session.id), "after": after, "message": message.seq}
