"""What people have said that a project's sessions may do without asking again."""

import functools

from outlast.errors import NotFound
from outlast.journal.events import Event
from outlast.journal.events.rules import RULES_KEY, RuleAdded, RuleKind, RuleRemoved
from outlast.journal.store import Journal
from outlast.sandbox.places import short_name


class Rules:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    @functools.cached_property
    def _by_project(self) -> dict[str, dict[str, RuleAdded]]:
        current: dict[str, RuleAdded] = {}
        events: list[Event] = self._journal.read(key=RULES_KEY)
        for event in events:
            if isinstance(event, RuleAdded):
                current[event.id] = event
            elif isinstance(event, RuleRemoved):
                current.pop(event.id, None)
        projects: dict[str, dict[str, RuleAdded]] = {}
        for rule in current.values():
            projects.setdefault(rule.project, {})[rule.id] = rule
        return projects

    def of(self, project: str | None) -> list[RuleAdded]:
        """A project's rules, or with None every project's."""
        if project is None:
            return [rule for rules in self._by_project.values() for rule in rules.values()]
        return list(self._by_project.get(project, {}).values())

    def subjects(self, project: str, kind: RuleKind) -> tuple[str, ...]:
        return tuple(rule.subject for rule in self.of(project) if rule.kind == kind)

    def add(self, project: str, kind: RuleKind, subject: str) -> RuleAdded:
        rules = self._by_project.setdefault(project, {})
        name = short_name(f"{project}\0{kind}\0{subject}")[:10]
        if name not in rules:
            rules[name] = self._journal.append("", RuleAdded(name, project, kind, subject))
        return rules[name]

    def remove(self, names: list[str]) -> list[RuleAdded]:
        known = {rule.id: rule for rule in self.of(None)}
        if unknown := [name for name in names if name not in known]:
            raise NotFound(f"No rule has the id {unknown[0]!r}. `outlast rules --all` lists them.")
        removed = [known[name] for name in dict.fromkeys(names)]
        for rule in removed:
            self._journal.append("", RuleRemoved(rule.id))
            del self._by_project[rule.project][rule.id]
        return removed
