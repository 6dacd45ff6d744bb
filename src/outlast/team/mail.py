"""Messages between sessions, and from the user."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from outlast.errors import Refused, ToolError, UsageError
from outlast.journal.events import Queued
from outlast.journal.events.mail import USER, Mailed
from outlast.messages import Image
from outlast.team.mailbox import MOST_PER_MINUTE, MOST_UNREAD

if TYPE_CHECKING:
    from outlast.agent.session import Session

LIMIT_USER_CHARS = 4_000_000
LIMIT_PEER_CHARS = 50_000
LIMIT_IMAGES = 20

Progress = Literal["queued", "delivered", "answered"]


def check_size(text: str, images: Sequence[Image] = ()) -> None:
    if len(text) > LIMIT_USER_CHARS or len(images) > LIMIT_IMAGES:
        raise Refused(
            f"A message may hold {LIMIT_USER_CHARS:,} characters and {LIMIT_IMAGES} images. "
            "Save the rest in the workspace, and name the file."
        )


def from_user(recipient: Session, text: str, images: tuple[Image, ...] = ()) -> Queued:
    if recipient.state.created.role == "exec":
        raise UsageError(
            f"Not sent: {recipient.name} runs a command, and has no model to read a message. "
            "To type in a terminal, use `outlast term send`."
        )
    if not text.strip() and not images:
        raise UsageError("The message is empty. Say what the session should do.")
    check_size(text, images)
    _check_room(recipient)
    return recipient.record(Queued("user", recipient.redact(text), images))


def find(session: Session, name: str) -> Session:
    """Another session of the same project. Those of other projects do not exist."""
    sessions, parent = session.runtime.sessions, session.state.created.parent
    named = sessions.named_in(session.project)
    found = parent if name == "parent" else named.get(name) or named.get(name.lower())
    if found == session.id:
        raise ToolError("That is your own name. To wake yourself later, use team(timer).")
    if found is None or sessions.info(found).role == "exec":
        others = [
            n for n, i in named.items() if i != session.id and sessions.info(i).role != "exec"
        ]
        raise ToolError(f"Nobody here is called {name!r}. Try: {', '.join([USER, *others[-30:]])}.")
    return sessions.load(found)


def to_user(sender: Session, text: str) -> None:
    _check_sender(sender, text)
    if len(sender.state.mailbox.unread) >= MOST_UNREAD:
        raise ToolError(f"The user has {MOST_UNREAD} unread messages from you. Wait for an answer.")
    sender.record(Mailed(USER, USER, text=sender.redact(text)))


def to_peer(sender: Session, recipient: Session, text: str, *, awaited: bool = False) -> Queued:
    _check_sender(sender, text)
    _check_room(recipient)
    chain = next_in_chain(sender)
    read = sender.state.mailbox.unanswered.get(recipient.id)
    message = recipient.record(
        Queued(
            "peer",
            recipient.redact(sender.redact(text)),
            from_session=sender.id,
            from_name=sender.name,
            chain=chain,
            answers=read.seq if read else 0,
            awaited=awaited,
        )
    )
    sender.record(Mailed(recipient.id, recipient.name, message.seq))
    return message


def next_in_chain(sender: Session) -> int:
    """Sessions that wake each other for ever would spend without end."""
    limit = sender.config.team.exchange_limit
    if sender.state.chain >= limit:
        raise ToolError(
            f"Not sent: agents have woken each other {limit} times in a row with no word from the "
            "user, which is the budget (team.exchange_limit). Finish, and tell the user."
        )
    return sender.state.chain + 1


def progress(sender: Session, recipient_id: str) -> Progress | None:
    """How far the last message to that session has got."""
    mailbox = sender.state.mailbox
    if (message := mailbox.sent.get(recipient_id)) is None:
        return None
    if mailbox.answered.get(recipient_id, 0) >= message:
        return "answered"
    inbox = sender.runtime.sessions.load(recipient_id).state.inbox
    return "queued" if message in inbox else "delivered"


def _check_sender(sender: Session, text: str) -> None:
    if not text.strip():
        raise ToolError("The message is empty. Put it in `text`.")
    if len(text) > LIMIT_PEER_CHARS:
        raise ToolError(f"Mail may hold {LIMIT_PEER_CHARS:,} characters. Name a file instead.")
    sent_at = sender.state.mailbox.sent_at
    if len(sent_at) == MOST_PER_MINUTE and 0 <= time.time() - sent_at[0] < 60:
        raise ToolError(f"Not sent: the limit is {MOST_PER_MINUTE} messages a minute. Send fewer.")


def _check_room(recipient: Session) -> None:
    if (limit := recipient.config.team.mailbox_limit) <= len(recipient.state.inbox):
        raise Refused(
            f"Not sent: {recipient.name}'s mailbox is full, with {limit} messages "
            "(team.mailbox_limit). Wait until it has read them."
        )
