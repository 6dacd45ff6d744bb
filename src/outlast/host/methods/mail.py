"""Messages from and to the user."""

from typing import TYPE_CHECKING

from outlast.agent import control
from outlast.host import opening
from outlast.host.methods import SessionParams, change, query
from outlast.journal.events import Delivered, Queued, TurnEnded
from outlast.journal.events.mail import MailDismissed, Mailed
from outlast.messages import Image
from outlast.team import mail

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


class Send(SessionParams):
    text: str
    images: tuple[Image, ...] = ()
    env: dict[str, str] | None = None  # offered in case the session's keys were lost
    resume: bool = False  # lift a hold too, as typing in a chat does


class Dismiss(SessionParams):
    through: int  # the `seq` of the state that the user saw: later mail stays unread


@change
async def send(host: Host, params: Send) -> object:
    """Answers as `session.start` does."""
    session = host.sessions.load(params.session)
    if params.env:
        opening.supply(host, session, params.env)
    after = session.state.seq
    message = mail.from_user(session, params.text, params.images)
    if params.resume:
        control.resume(session, retry=False)
    return {"session": host.sessions.info(session.id), "after": after, "message": message.seq}


@change
async def dismiss(host: Host, params: Dismiss) -> None:
    session = host.sessions.load(params.session)
    if session.state.mailbox.unread:
        session.record(MailDismissed(params.through))


@query
async def list_(host: Host, params: SessionParams) -> object:
    """What the session was sent. The user is answered by a turn's end; a peer, by mail."""
    messages: dict[int, dict[str, object]] = {}
    owed: dict[str, list[int]] = {}
    senders: dict[int, str] = {}
    kinds = (Queued, Delivered, TurnEnded, Mailed)
    for event in host.journal.read(session=params.session, types=kinds):
        if isinstance(event, Queued) and event.sender != "runtime":
            senders[event.seq] = event.from_session if event.sender == "peer" else "user"
            sender = event.from_name or "user"
            messages[event.seq] = {"message": event.seq, "from": sender, "text": event.text}
            messages[event.seq]["state"] = "queued"
        elif isinstance(event, Delivered):
            for seq in filter(messages.__contains__, event.messages):
                messages[seq]["state"] = "delivered"
                owed.setdefault(senders[seq], []).append(seq)
        elif isinstance(event, Mailed) or (
            isinstance(event, TurnEnded) and event.outcome == "done"
        ):
            for seq in owed.pop(event.to if isinstance(event, Mailed) else "user", ()):
                messages[seq]["state"] = "answered"
    return list(messages.values())
