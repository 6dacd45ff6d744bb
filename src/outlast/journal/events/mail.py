"""The sender's side of mail. The recipient's is `Queued` and `Delivered`."""

from outlast.journal.events.base import Event

USER = "user"


class Mailed(Event):
    to: str  # a session's id, or USER
    to_name: str
    message: int = 0  # the seq of the recipient's `Queued`
    text: str = ""  # of mail to the user, who has no inbox


class MailDismissed(Event):
    """The user has seen what this session sent them, up to the event `through`."""

    through: int = 0
