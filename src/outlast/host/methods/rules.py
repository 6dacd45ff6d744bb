"""Remembered approvals, and the ports that a session's sandbox has open."""

from typing import TYPE_CHECKING

from outlast.errors import UsageError
from outlast.host.methods import Params, SessionParams, change, query
from outlast.journal.events.rules import RuleAdded, RuleKind
from outlast.sandbox.permissions import spell_rule
from outlast.system import disk
from outlast.workspace.projects import project_of

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


class List(Params):
    workspace: str | None = None  # None: every project's


class Add(Params):
    workspace: str
    kind: RuleKind
    subject: str


class Remove(Params):
    ids: list[str]


def _shown(rule: RuleAdded) -> dict[str, object]:
    return {name: getattr(rule, name) for name in ("id", "project", "kind", "subject", "time")}


@query
async def list_(host: Host, params: List) -> object:
    project = params.workspace and project_of(disk.canonical(params.workspace))
    return [_shown(rule) for rule in host.sandboxes.rules.of(project)]


@change
async def add(host: Host, params: Add) -> object:
    try:
        subject = spell_rule(params.kind, params.subject)
    except ValueError as error:
        raise UsageError(f"That cannot be a {params.kind} rule: {error}.") from None
    project = project_of(disk.canonical(params.workspace))
    return _shown(host.sandboxes.rules.add(project, params.kind, subject))


@change
async def remove(host: Host, params: Remove) -> object:
    """All of them, or none if one is unknown."""
    return [_shown(rule) for rule in host.sandboxes.rules.remove(params.ids)]


@query
async def ports(host: Host, params: SessionParams) -> object:
    """Each port that the session listens on, and where a browser finds it."""
    return [
        {"inside": port.inside, "outside": port.outside, "url": f"http://127.0.0.1:{port.outside}"}
        for port in await host.sandboxes.ports(params.session)
    ]
