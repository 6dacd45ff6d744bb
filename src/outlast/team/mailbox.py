"""What a session has sent and what it owes, as a fold over its events. No I/O."""

import collections

from outlast.journal.events import Event, Queued
from outlast.journal.events.mail import USER, MailDismissed, Mailed

MOST_PER_MINUTE = 600
MOST_UNREAD = 50


class Mailbox:
    def __init__(self) -> None:
        self.unanswered: dict[str, Queued] = {}  # each peer's last delivered mail
        self.sent: dict[str, int] = {}  # the last message to each peer
        self.answered: dict[str, int] = {}  # the last of ours that each peer had read when it wrote
        self.unread: list[Mailed] = []  # to the user
        self.sent_at = collections.deque[float](maxlen=MOST_PER_MINUTE)

    def apply(self, event: Event) -> None:
        match event:
            case Mailed():
                self.sent_at.append(event.time)
                if event.to == USER:
                    self.unread = [*self.unread, event]
                else:
                    self.sent[event.to] = event.message
                    self.unanswered.pop(event.to, None)
            case Queued(sender="peer") if event.answers:
                self.answered[event.from_session] = event.answers
            case MailDismissed():
                self.unread = [each for each in self.unread if each.seq > event.through]
            case Queued(sender="user", from_session=""):
                self.unread = []
