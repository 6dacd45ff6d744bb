"""Asks a person for a command, a path or a domain, unless a rule already answers."""

import asyncio
import os
import weakref
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from outlast.errors import ToolError
from outlast.process.shells import choose_shell
from outlast.sandbox import compound, domains
from outlast.sandbox.gateway.proxy import Verdict
from outlast.sandbox.policy import Policy, deepest, spell_out
from outlast.sandbox.rules import Rules
from outlast.system import disk

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.journal.events import Decided
    from outlast.tools.base import Call


class Permissions:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._denied: dict[str, set[str]] = {}  # by session, so that a tool's retries ask once
        self._lent: dict[str, set[str]] = {}  # by session: its external agents' domains
        self._unanswered: dict[str, set[str]] = {}  # by session, until a result reports them
        self._turns = weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    def lend(self, session_id: str, names: tuple[str, ...]) -> None:
        if names:
            self._lent.setdefault(session_id, set()).update(names)

    def forget(self, session_id: str) -> None:
        self._denied.pop(session_id, None)
        self._lent.pop(session_id, None)
        self._unanswered.pop(session_id, None)

    def take_unanswered(self, session_id: str) -> list[str]:
        """The domains that were asked about in vain. Most tools give up before a person is back."""
        return sorted(self._unanswered.pop(session_id, ()))

    async def command(self, session: Session, text: str, reason: str, call: Call | None) -> None:
        exact = self._rules.subjects(session.project, "command")
        prefixes = self._rules.subjects(session.project, "prefix")
        if session.settings.sandbox == "read-only":  # the rules were made for sessions that write
            exact = prefixes = ()
        shell = choose_shell(session.config.shell, session.env).name
        if missing := compound.uncovered(text, shell, exact, prefixes):
            reason = reason or "There is no sandbox, so it would run with all your rights."
            decision = _allowed(await session.approval("command", text, reason, call=call), "it")
            for part in missing if decision.remember else ():
                self._rules.add(session.project, "command", part)

    async def grant(
        self, session: Session, policy: Policy, grant: str, reason: str, call: Call | None
    ) -> Policy:
        """The policy for this one command, once the path or domain has been allowed."""
        kind, subject = read_grant(grant, policy)
        if kind == "domain":
            if not self._naming(session, *domains.split_authority(subject)):
                _allowed(await session.approval(kind, subject, reason, call=call), subject)
                self._rules.add(session.project, "domain", subject)
            return policy
        if not policy.write_rule(subject):
            return policy
        if refusal := policy.grant_refusal(subject):
            raise ToolError(f"{subject} cannot be granted: {refusal}. Nothing ran.")
        subject = deepest(subject, policy.protected) or subject  # what would really be opened
        is_new = not os.path.exists(subject)
        if is_new and not grant.rstrip().endswith("/"):
            raise ToolError(
                f"{subject} does not exist. To have it made as a folder, end the grant with `/`. "
                "For a new file, ask for the folder that it would be in."
            )
        if (granted := policy.granting([subject])) == policy:
            return policy
        access = "Write" if granted.write_rule(subject) is None else "Read"
        reason = f"{access} access{' to a new folder' if is_new else ''}. {reason}".strip()
        decision = _allowed(await session.approval(kind, subject, reason, call=call), subject)
        if is_new:
            _make_folder(subject)
        if decision.remember:
            self._rules.add(session.project, "path", subject)
        return granted

    async def connection(self, session: Session, host: str, port: int) -> Verdict:
        """The proxy's question. An allowed domain is remembered for the project."""
        patterns = self._naming(session, host, port)
        if domains.is_local(host):
            if patterns:
                return Verdict(local=True)
            return Verdict("local and private addresses must be granted by name")
        if not patterns:
            # Connections take turns, so that all but the first find the answer waiting.
            async with self._turns.setdefault((session.id, host), asyncio.Lock()):
                if not self._naming(session, host, port) and not await self._ask(
                    session, host, port
                ):
                    return Verdict("the user denied it")
        # A name approved at a prompt could be made to resolve anywhere. One in the settings is
        # the user's own, such as a server on their company's network.
        local = any(p in session.config.sandbox.domains and "*" not in p for p in patterns)
        return Verdict(local=local, upstream=_upstream(session.env | session.secrets, host, port))

    async def _ask(self, session: Session, host: str, port: int) -> bool:
        if host in self._denied.get(session.id, ()) or session.state.ended:
            return False
        reason = f"A command wants to connect to it, on port {port}."
        (unanswered := self._unanswered.setdefault(session.id, set())).add(host)
        allowed = (await session.approval("domain", host, reason)).allow
        unanswered.discard(host)
        if allowed:
            self._rules.add(session.project, "domain", host)
        else:
            self._denied.setdefault(session.id, set()).add(host)
        return allowed

    def granted_ports(self, session: Session) -> list[int]:
        """The machine's own ports that are allowed by name, as `localhost:5432`."""
        pairs = (pattern.rpartition(":") for pattern in self._domains(session))
        return [
            int(port)
            for host, _, port in pairs
            if host in ("localhost", "127.0.0.1") and port.isdecimal() and 0 < int(port) < 65536
        ]

    def _domains(self, session: Session) -> tuple[str, ...]:
        remembered = self._rules.subjects(session.project, "domain")
        return (*session.config.sandbox.domains, *remembered, *self._lent.get(session.id, ()))

    def _naming(self, session: Session, host: str, port: int | None) -> list[str]:
        found = [each for each in self._domains(session) if domains.matches(each, host, port)]
        return [each for each in found if "*" not in each] if domains.is_local(host) else found


def read_grant(grant: str, policy: Policy) -> tuple[str, str]:
    """Whether it is a path or a domain, and its one spelling."""
    grant = grant.strip()
    try:
        if "\0" in grant:
            raise ValueError("it holds a NUL character")
        if "://" not in grant and (grant.startswith((".", "~")) or "/" in grant or "\\" in grant):
            return "path", disk.canonical(spell_out([grant], policy.workspace, policy.user_home)[0])
        return "domain", _spell_domain(grant)
    except ValueError as error:
        raise ToolError(f"`grant` takes one absolute path or one domain: {error}.") from None


def spell_rule(kind: str, subject: str) -> str:
    """A rule that a person typed, as it is stored. Raises ValueError if it could match nothing."""
    if not subject.strip() or "\0" in subject:
        raise ValueError("it is empty, or holds a NUL character")
    if kind == "path":
        if not os.path.exists(subject):
            raise ValueError(f"{subject} does not exist")
        return disk.canonical(subject)
    if kind == "domain":
        below = "*." if subject.startswith("*.") else ""
        return below + _spell_domain(subject.removeprefix(below))
    parts = compound.split(subject, "bash")
    if parts and len(parts) > 1:
        raise ValueError("it is several commands, so add each by itself")
    if kind == "prefix" and not parts:
        raise ValueError("it must be a program and plain arguments, such as `npm test`")
    return parts[0] if parts else subject


def _spell_domain(text: str) -> str:
    host, port = domains.split_authority(urlsplit(text).netloc if "://" in text else text)
    if domains.is_local(host) and port is None:
        raise ValueError(f"a local address needs its port, as in {host}:5432")
    return domains.join_authority(host, port)


def _make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise ToolError(f"{path} could not be made: {error.strerror}. Nothing ran.") from None


def _allowed(decision: Decided, subject: str) -> Decided:
    if not decision.allow:
        note = f" They said: {decision.note}" if decision.note else ""
        raise ToolError(f"The user denied {subject}, so nothing ran. Do not work around it.{note}")
    return decision


def _upstream(env: dict[str, str], host: str, port: int) -> str:
    """The proxy that the user's own environment would have used for this connection."""
    settings = {name.lower(): value for name, value in sorted(env.items())}
    for name in settings.get("no_proxy", "").replace(",", " ").split():
        name = name.removeprefix("*.").removeprefix(".")
        if domains.matches(name, host, port) or domains.matches(f"*.{name}", host, port):
            return ""
    url = settings.get("http_proxy" if port == 80 else "https_proxy") or settings.get("all_proxy")
    if url and "://" not in url:
        url = f"http://{url}"
    return url if url and url.startswith("http://") else ""
