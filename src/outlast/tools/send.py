"""The `send` tool."""

import asyncio
import time
from typing import Annotated

from msgspec import Meta, Struct

from outlast.agent.session import Session
from outlast.journal.events import Kind
from outlast.journal.events.mail import USER
from outlast.team import children, delegates, mail
from outlast.tools.base import Arguments, Call, Outcome, Tool

WAIT_S = 900


class SendArguments(Arguments):
    to: Annotated[str, Meta(description='An agent\'s name, "parent" or "user"')]
    text: str
    wait: Annotated[bool, Meta(description="Sleep until the reply comes")] = False


class SendPlan(Struct):
    recipient: str | None  # None: the user
    deadline: float | None


class Send(Tool[SendArguments, SendPlan]):
    name = "send"
    description = "Mail another agent in this project, or the user. An idle agent wakes."
    arguments = SendArguments
    plan = SendPlan
    kind = "journal"

    def kind_of(self, plan: SendPlan) -> Kind:
        return "wait" if plan.deadline else "journal"

    async def prepare(self, call: Call, args: SendArguments) -> SendPlan:
        session, deadline = call.session, time.time() + WAIT_S if args.wait else None
        if args.to.lower() == USER:
            mail.to_user(session, args.text)
            return SendPlan(None, deadline)
        recipient = mail.find(session, args.to)
        if recalls := delegates.can_recall(session, recipient):
            children.check_room(session, "delegate")
        mail.to_peer(session, recipient, args.text, awaited=args.wait)
        if recipient.state.created.parent == session.id:
            children.align(session, recipient)
        if recalls:
            delegates.recall(session, recipient, args.text)
        return SendPlan(recipient.id, deadline)

    async def perform(self, call: Call, plan: SendPlan) -> Outcome:
        session = call.session
        if plan.recipient is None:
            if plan.deadline is None:
                return Outcome("Left for the user, who may not read it soon.")
            with session.waiting("the user's reply"):
                came = await session.until(lambda: _has_mail(session, ""), plan.deadline)
            return Outcome("A message has come." if came else "The user has not answered yet.")
        recipient = session.runtime.sessions.load(plan.recipient)
        if (hold := recipient.state.hold) and mail.progress(session, recipient.id) == "queued":
            return Outcome(f"Queued. {recipient.name} is {hold.hold}, and reads it once resumed.")
        if recipient.missing_key and call.action == "run":
            return Outcome(f"Queued. {recipient.name} has no key until the user resumes it.")
        if plan.deadline is None:
            return Outcome(f"Queued for {recipient.name}. Any reply will reach you as mail.")
        return Outcome(await _await_reply(session, recipient, plan.deadline))


def _has_mail(session: Session, sender: str) -> bool:
    """The user's word, or mail whose sender is itself waiting, also ends a wait."""
    return any(
        each.sender == "user" or each.awaited or (sender and each.from_session == sender)
        for each in session.state.inbox.values()
    )


async def _await_reply(session: Session, recipient: Session, deadline: float) -> str:
    other, is_delegate = recipient.state, delegates.is_own(session, recipient)

    def at_rest() -> bool:
        if is_delegate:
            return delegates.watch_of(recipient) not in session.state.running
        return other.has_model and not other.next_step() and not other.running

    waits = [
        asyncio.create_task(session.until(lambda: _has_mail(session, recipient.id), deadline)),
        asyncio.create_task((session if is_delegate else recipient).until(at_rest)),
    ]
    try:
        with session.waiting(f"a reply from {recipient.name}"):
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    if _has_mail(session, recipient.id):
        return "Mail has come."
    if at_rest() and is_delegate:
        return "It has ended, and its report is in a notice."
    if at_rest() and other.last_turn and not other.in_turn:
        said = other.last_turn.text[: mail.LIMIT_PEER_CHARS]
        return f"{recipient.name} ended its turn without writing back. Its last words:\n{said}"
    progress = mail.progress(session, recipient.id)
    return f"No reply yet (your mail is {progress}). One that comes later will wake you."


TOOL = Send()
