"""Every session of a home: found by name, loaded when needed, dropped from memory when idle."""

import asyncio
import gc
import logging
import os
import re
import time
import weakref
from typing import TYPE_CHECKING

from msgspec.structs import replace

from outlast import extensions
from outlast.agent import folders, loop
from outlast.agent.session import Session
from outlast.agent.state import SessionState
from outlast.agent.status import is_live, summarize
from outlast.errors import Conflict, NotFound, StorageError, UsageError
from outlast.journal.events import Created, Role, Settings
from outlast.journal.schema import damaged
from outlast.journal.summary import SessionInfo
from outlast.system import disk

if TYPE_CHECKING:
    from outlast.agent.runtime import Runtime

NAME = re.compile(r"\w[\w.-]{0,63}")
RESERVED_NAMES = ("user", "parent")  # addresses of `send`
UNLOAD_AFTER_S = 30
_FILLER = re.compile(r"a|an|and|can|in|is|it|me|my|of|on|please|that|the|this|to|you")

log = logging.getLogger(__name__)


class Sessions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._infos: dict[str, SessionInfo] = {}
        self._stale: set[str] = set()
        self._pinned: dict[str, Session] = {}
        # While anything still refers to a session, loading it gives that same object.
        self._loaded = weakref.WeakValueDictionary[str, Session]()
        self.unreadable: dict[str, StorageError] = {}
        runtime.journal.summarize = self._summary

    def open(self) -> None:
        """Read the summaries, and load the sessions that have work in hand."""
        for session_id, live, info in list(self._runtime.journal.reader.summaries()):
            if info:
                self._infos[session_id] = info
            try:
                if live:
                    self.load(session_id)
            except StorageError as error:
                log.error("%s", error)
                self.unreadable[session_id] = error
                if info:
                    self._infos[session_id] = replace(info, state="parked", detail=str(error))

    def get(self, session_id: str) -> Session | None:
        """The session if it is in memory, as every one with work in hand is."""
        return self._loaded.get(session_id)

    def loaded(self) -> list[Session]:
        return list(self._pinned.values())

    def load(self, session_id: str) -> Session:
        if (session := self._loaded.get(session_id)) is None:
            events = self._runtime.journal.history(session_id)
            if not isinstance(created := next(events, None), Created):
                raise damaged(self._runtime.home.journal, f"session {session_id} has no beginning")
            state = SessionState(created)
            for event in events:
                state.apply(event)
            session = self._loaded[session_id] = Session(self._runtime, state)
            self.touch(session)
        return session

    __getitem__ = load

    def create(
        self,
        name: str,
        role: Role,
        settings: Settings,
        env: dict[str, str],
        secrets: dict[str, str],
        *,
        parent: str | None = None,
        origin: str | None = None,
        key: str | None = None,
    ) -> Session:
        self.check_name(name, settings.project)
        created = Created(name, role, settings, parent, origin, key)
        self._runtime.journal.append(os.urandom(6).hex(), created)
        session = Session(self._runtime, SessionState(created))
        self._loaded[session.id] = session
        session.set_environment(env, secrets)
        self.touch(session)
        return session

    def touch(self, session: Session) -> None:
        self._pinned[session.id] = session
        self._stale.add(session.id)
        self._runtime.status_changed(session.id)
        loop.supervise(session)
        created = session.state.created
        if created.role == "delegate" and (parent := self.get(created.parent or "")):
            self.touch(parent)  # its status shows what its delegates need

    async def unload_idle(self, idle_s: float = UNLOAD_AFTER_S) -> None:
        before = time.time() - idle_s
        idle = [
            session
            for session in self._pinned.values()
            if session.state.updated < before and not session.tasks and not is_live(session.state)
        ]
        for session in idle:
            self.info(session.id)
            del self._pinned[session.id]
        for session in idle:
            if session.id in self._pinned:
                continue  # it was given work while another's servers were ending
            await extensions.release(session)
            if session.state.created.role == "exec" and not session.state.calls:
                await self._runtime.sandboxes.release(session.id)
                self._runtime.keeper.hold_keys(session.id, None)
                self._runtime.secrets.pop(session.id, None)
        if idle:
            asyncio.get_running_loop().call_soon(gc.collect)

    def info(self, session_id: str) -> SessionInfo:
        session = self._pinned.get(session_id)
        if session is not None:
            self._infos[session_id] = summarize(session)
            self._stale.discard(session_id)
        return self._infos[session_id]

    def all(self) -> list[SessionInfo]:
        """Oldest first."""
        for session_id in list(self._pinned):
            self.info(session_id)
        return sorted(self._infos.values(), key=lambda info: info.created)

    def find(self, reference: str, folder: str = "") -> str:
        """The id for a name or an id prefix. Where a name recurs, `folder`'s project decides."""
        known = self.known()
        if reference in known or reference in self.unreadable:
            return reference
        found = [info for info in known.values() if info.name == reference]
        found = found or [info for info in known.values() if info.id.startswith(reference or " ")]
        if not found:
            raise NotFound(f"No session is called {reference!r}. `outlast ls --all` lists them.")
        if len(found) > 1 and folder:
            from outlast.workspace.projects import project_of

            project = project_of(folder)
            found = [info for info in found if info.project == project] or found
        found = [info for info in found if info.state != "archived"] or found
        if len(found) > 1:
            choices = ", ".join(f"{info.id} ({info.workspace})" for info in found[:5])
            raise UsageError(f"{reference!r} could mean {choices}. Use one of those ids.")
        return found[0].id

    def latest_in(self, folder: str) -> str:
        root = folders.admit(self._runtime.home, folder)
        mine = [info for info in self.all() if info.role == "agent" and info.state != "archived"]
        if here := [info for info in mine if root in (info.workspace, info.origin)]:
            return max(here, key=lambda info: info.seq).id
        for info in reversed(mine):
            if info.identity == disk.identity(root) and not os.path.exists(info.workspace):
                raise NotFound(
                    f"The session {info.name} worked in {info.workspace}, which seems to have "
                    f"moved here. To relink it, run: outlast resume {info.name} --relink"
                )
        raise NotFound(
            f"No session has worked in {root}. Leave out --continue to start one. If this folder "
            "was moved, find its session in `outlast ls` and run `outlast resume S --relink` here."
        )

    def named_in(self, project: str) -> dict[str, str]:
        """Name to id, for the sessions of a project that are not archived."""
        return {
            info.name: info.id
            for info in self.known().values()
            if info.project == project and info.state != "archived"
        }

    def check_name(self, name: str, project: str) -> None:
        if not NAME.fullmatch(name) or name in RESERVED_NAMES:
            raise UsageError(
                f"{name[:80]!r} cannot name a session. Use up to 64 letters, digits, dots and "
                f"hyphens, other than {' and '.join(RESERVED_NAMES)}."
            )
        if name in self.named_in(project):
            raise Conflict(
                f"This project already has a session called {name}. Choose another name, or "
                f"continue it with `outlast run --resume {name}`."
            )

    def suggest_name(self, task: str, project: str) -> str:
        words = [w for w in re.findall(r"[^\W_]+", task[:200].lower()) if not _FILLER.fullmatch(w)]
        stem = "-".join(words[:3])[:28].rstrip("-") or "session"
        taken = self.named_in(project).keys() | RESERVED_NAMES
        name, number = stem, 1
        while name in taken:
            number += 1
            name = f"{stem}-{number}"
        return name

    def known(self) -> dict[str, SessionInfo]:
        for session_id in list(self._stale):
            self.info(session_id)
        return self._infos

    def _summary(self, session_id: str) -> tuple[bool, SessionInfo] | None:
        session = self._pinned.get(session_id)
        return (is_live(session.state), self.info(session_id)) if session else None
