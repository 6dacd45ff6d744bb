"""The host's way into the sandbox: admits a backend, confines launches, explains denials."""

import asyncio
import dataclasses
import functools
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from outlast.errors import DiskTrouble
from outlast.home import Home
from outlast.journal.events import Noted
from outlast.sandbox import denials, places, toolchains
from outlast.sandbox.admission import Admission, Admitted
from outlast.sandbox.backend import native_backends
from outlast.sandbox.gateway.link import GatewayLink
from outlast.sandbox.gateway.proxy import Verdict
from outlast.sandbox.guard import Guard, uncovered
from outlast.sandbox.listeners import listening_ports
from outlast.sandbox.notices import UNCONFINED
from outlast.sandbox.permissions import Permissions
from outlast.sandbox.policy import Policy, for_session, spell_out
from outlast.sandbox.rules import Rules
from outlast.workspace.patience import persevere

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.agent.sessions import Sessions
    from outlast.config import Config
    from outlast.journal.store import Journal
    from outlast.process.link import KeeperLink
    from outlast.process.records import Launch
    from outlast.sandbox.check.snapshots import Snapshots
    from outlast.tools.base import Call

_BLOCKS_KEPT = 5
_FRESH_S = 0.005


class Port(NamedTuple):
    inside: int
    outside: int  # on the machine's 127.0.0.1


class _Waiting(NamedTuple):
    since: float
    admitted: Admitted
    policy: Policy
    confined: Callable[[], Launch]


def _shared_record(session: Session) -> str:
    return (
        f"{session.settings.backend}-{session.settings.sandbox}-{places.short_name(session.root)}"
    )


class Sandboxes:
    def __init__(
        self, home: Home, journal: Journal, keeper: KeeperLink, sessions: Sessions
    ) -> None:
        self._home, self._keeper, self._sessions = home, keeper, sessions
        self.rules = Rules(journal)
        self._permissions = Permissions(self.rules)
        self._gateways = {
            name: GatewayLink(home, name, self._decide, self._note_block)
            for name in native_backends()
        }
        self._admission = Admission(home, self._gateways.__getitem__)
        self._guard = Guard(home)
        self._enforced: dict[str, frozenset[str]] = {}  # by backend
        self._waiting: dict[str, _Waiting] = {}  # by call, from `confine` to `before_start`
        self._caches_used: set[str] = set()
        self._blocked: dict[str, list[str]] = {}  # by session, until a result reports them

    @functools.cached_property
    def snapshots(self) -> Snapshots:
        from outlast.sandbox.check.snapshots import Snapshots

        return Snapshots(self._home, self._keeper)

    async def resume(self) -> None:
        for gateway in self._gateways.values():
            await gateway.rejoin()

    async def admit(
        self,
        mode: str,
        workspace: str,
        config: Config,
        env: Mapping[str, str],
        meanwhile: Callable[[], object] = lambda: None,
    ) -> str:
        """The backend for a new session. Its full probe goes on behind the first model request.

        `meanwhile` is work that the request needs anyway, done while the backend tries to start.
        """
        name: str = "off" if mode == "off" else config.sandbox.backend
        if name == "auto":
            name = next(iter(native_backends()), "approvals")
        if name not in UNCONFINED:
            untrusted = self._untrusted(workspace, config, env)
            await self._admission.admit(name, env, untrusted, fully=False, meanwhile=meanwhile)
        return name

    async def admitted(self, session: Session) -> Admitted | None:
        """The session's backend, proven to work; None if it has none."""
        if (name := session.settings.backend) in UNCONFINED:
            return None
        untrusted = self._untrusted(session.root, session.config, session.env)
        admitted = await self._admission.admit(name, session.env, untrusted, fully=True)
        self._enforced[name] = admitted.backend.enforces
        return admitted

    async def confine(
        self,
        session: Session,
        launch: Launch,
        *,
        command: str,
        call: Call | None = None,
        grant: str | None = None,
        reason: str = "",
        terminal: bool = False,
        trusted: bool = False,
        isolated: bool = False,
        writable: tuple[str, ...] = (),
        domains: tuple[str, ...] = (),
        own_folder: str = "",
        readable: tuple[str, ...] = (),
    ) -> Launch:
        """The launch under the session's policy, once a person has answered what must be asked.

        `trusted` is for what the user has typed or configured; `writable` and `domains` are what
        they configured for it. `isolated` is for a check, whose workspace will be a copy.
        `own_folder` is one of Outlast's that this launch is to fill. `readable` are paths that
        the policy lets it read, and that must also be where they are outside.
        """
        is_command = call is not None or terminal or isolated  # and not a server
        passed = session.config.sandbox.pass_env if is_command else ()
        env = {**launch.env, **{n: session.secrets[n] for n in passed if n in session.secrets}}
        if session.settings.backend == "approvals" and not trusted:
            await self._permissions.command(session, command, reason, call)
        if session.settings.backend in UNCONFINED:
            return dataclasses.replace(launch, env=env) if passed else launch
        policy = for_session(session)
        if not os.path.isdir(policy.tmp):
            os.makedirs(self._home.work, 0o700, exist_ok=True)
            os.makedirs(policy.tmp, 0o700, exist_ok=True)
        if not os.path.isdir(policy.cache):
            await asyncio.to_thread(
                toolchains.create_cache, policy.cache, session.root, session.env
            )
        if (cache_name := os.path.basename(policy.cache)) not in self._caches_used:
            self._caches_used.add(cache_name)
            os.utime(policy.cache)
        if isolated and policy.mode == "read-only":
            policy = dataclasses.replace(policy, writable=(*policy.writable, policy.workspace))
        if own_folder:
            policy = dataclasses.replace(policy, writable=(*policy.writable, own_folder))
        if readable:
            policy = policy.showing(readable)
        if writable:
            named = map(os.path.realpath, spell_out(writable, session.root, policy.user_home))
            policy = policy.granting(named, configured=True)
        if grant:
            policy = await self._permissions.grant(session, policy, grant, reason, call)
        self._permissions.lend(session.id, domains)

        admitted = await self.admitted(session)
        assert admitted is not None
        backend, gateway = admitted.backend, admitted.gateway
        port = await admitted.open_network(session.id)
        env = toolchains.environment(policy.cache, session.root, port, env)
        joining = gateway.entry(session.id, port, self._permissions.granted_ports(session))

        def confined() -> Launch:
            argv, outside, entry = backend.confine(
                policy, list(launch.argv), launch.cwd, env, terminal=terminal
            )
            return dataclasses.replace(launch, argv=argv, env=outside, entry=entry | joining)

        if call is not None:
            self._waiting[key := call.key] = _Waiting(time.monotonic(), admitted, policy, confined)
            call.on_result(lambda: self._waiting.pop(key, None))
        return confined()

    async def before_start(self, call: Call, *, lasting: bool = False) -> None:
        """After any wait for the lease, over which the gateway or the paths to cover may have gone.

        `lasting` is for a job or a terminal.
        """
        if (waiting := self._waiting.pop(call.key, None)) is None:
            return
        await waiting.admitted.ensure_gateway()
        if time.monotonic() - waiting.since > _FRESH_S:
            call.prepared = waiting.confined()
        name = call.prepared.id if lasting else _shared_record(call.session)
        self._guard.record(name, uncovered(waiting.policy, call.session.settings.backend))

    async def settle(
        self, session: Session, launch_id: str, *, restore: bool = True, goes_on: bool = False
    ) -> str:
        """After a command: puts back protected paths that the backend could not cover.

        After a job or a terminal, pass `restore=False`: over so long, the user may have changed
        them, so they are only reported. `goes_on` is for a command whose leftovers become a job.
        """
        if session.settings.backend in UNCONFINED:
            return ""
        name = _shared_record(session) if restore else launch_id
        notes: list[str] = []

        async def attempt() -> None:
            notes.append(self._guard.settle(name, launch_id, restore=restore))
            if goes_on:
                self._guard.copy(name, launch_id)
            elif not restore:
                self._guard.drop(name)

        try:
            await persevere(session, attempt)
        except DiskTrouble as trouble:  # the user would not wait
            notes.append(f"[sandbox: {trouble}]")
        if note := "\n".join(filter(None, dict.fromkeys(notes))):
            session.record(Noted(note))
        return note

    def explain(self, session: Session, output: str, exit_code: int | None) -> str:
        """Names each path, domain or variable that was blocked, and the rule."""
        missed = ""
        if exit_code:
            secrets = session.secrets.keys() - session.config.sandbox.pass_env
            missed = denials.withheld(sorted(secrets), output)
        if (name := session.settings.backend) in UNCONFINED:
            return missed
        if exit_code == 1 and output.startswith(("bwrap: ", "nsenter: ")):
            self._admission.doubt()
            return (
                "[sandbox: If that is all that was printed, the sandbox could not be set up and "
                "the command did not start. A path may have just vanished: try once more.]"
            )
        notes = [
            f"[sandbox: {text} If it is needed, set `grant` to it and give a `reason`.]"
            for text in self._blocked.pop(session.id, ())
        ]
        notes += [
            f"[sandbox: {host} waited for the user, who has not answered yet. To wait for the "
            "answer before the command starts, set `grant` to it and give a `reason`.]"
            for host in self._permissions.take_unanswered(session.id)[:_BLOCKS_KEPT]
        ]
        enforced = self._enforced.get(name, frozenset())
        notes.append(denials.explain(for_session(session), enforced, output, exit_code))
        return "\n".join(filter(None, [*notes, missed]))

    async def ports(self, session_id: str) -> list[Port]:
        """The ports that the session listens on, and where the user can open it."""
        if (session := self._sessions.get(session_id)) is None:
            return []
        if (name := session.settings.backend) == "bubblewrap":
            return [Port(*p) for p in await self._gateways[name].call("ports", session_id) or ()]
        return [Port(port, port) for port in await listening_ports(session)]

    async def release(self, session_id: str) -> None:
        """For a session with nothing running that is being put away. Its temporary files go."""
        self._permissions.forget(session_id)
        self._blocked.pop(session_id, None)
        self._guard.forget(session_id)
        if os.path.isdir(tmp := places.tmp_folder(self._home, session_id)):
            await asyncio.to_thread(places.remove_tree, tmp)

    async def close(self) -> None:
        await self._admission.close()
        if self._enforced:
            loaded = {session.id for session in self._sessions.loaded()}
            await asyncio.to_thread(places.remove_unused, self._home, loaded | self._caches_used)
        for gateway in self._gateways.values():
            await gateway.close()

    def _untrusted(self, workspace: str, config: Config, env: Mapping[str, str]) -> tuple[str, ...]:
        writable = config.sandbox.writable
        more = spell_out(writable, workspace, places.user_home(env)) if writable else ()
        return (workspace, self._home.work, *more)

    async def _decide(self, session_id: str, host: str, port: int) -> Verdict:
        if (session := self._sessions.get(session_id)) is None:
            return Verdict("its session is not running")
        return await self._permissions.connection(session, host, port)

    def _note_block(self, session_id: str, text: str) -> None:
        blocked = self._blocked.setdefault(session_id, [])
        if text not in blocked and len(blocked) < _BLOCKS_KEPT:
            blocked.append(text)
