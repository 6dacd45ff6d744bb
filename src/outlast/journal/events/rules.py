"""Remembered approvals. They belong to a project, not to the session that asked."""

from typing import Literal

from outlast.journal.events.base import Event

RULES_KEY = "rules"
RuleKind = Literal["command", "prefix", "path", "domain"]


class RuleAdded(Event):
    id: str
    project: str
    kind: RuleKind
    subject: str

    def lookup_key(self) -> str:
        return RULES_KEY


class RuleRemoved(Event):
    id: str

    def lookup_key(self) -> str:
        return RULES_KEY
