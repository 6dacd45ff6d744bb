"""The services that all of a host's sessions share."""

import asyncio
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from outlast.agent.sessions import Sessions
from outlast.home import Home
from outlast.journal.store import Journal
from outlast.models.network import import_http_library
from outlast.process.link import KeeperLink
from outlast.sandbox.service import Sandboxes
from outlast.workspace.registry import Workspaces

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.models.client import ModelClient


class Runtime:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.journal = Journal(home.journal)
        self.secrets: dict[str, dict[str, str]] = {}  # by session; never stored
        self.running = False  # sessions take steps only while this holds
        self.sessions = Sessions(self)
        self.keeper = KeeperLink(home, self.receive_secrets)
        self.workspaces = Workspaces(home, self.journal, self.sessions)
        self.sandboxes = Sandboxes(home, self.journal, self.keeper, self.sessions)
        self.at_boundary = asyncio.Event()  # nothing is under way that a new host could not adopt
        self.at_boundary.set()
        self._mid_step = 0

    @functools.cached_property
    def models(self) -> ModelClient:
        import_http_library()  # most of a host's start-up time, so it waits until it is needed
        from outlast.models.client import ModelClient

        return ModelClient()

    def give_secrets(self, session: Session, secrets: dict[str, str]) -> None:
        if self.secrets.get(session.id, {}) != secrets:
            self.secrets[session.id] = secrets
            self.keeper.hold_keys(session.id, secrets or None)
            session.changed()

    def receive_secrets(self, held: dict[str, dict[str, str]]) -> None:
        """What the keeper kept for this host. A client's newer word stands."""
        self.secrets = held | self.secrets
        for session in self.sessions.loaded():
            session.changed()

    @contextmanager
    def mid_step(self) -> Iterator[None]:
        self._mid_step += 1
        self.at_boundary.clear()
        try:
            yield
        finally:
            self._mid_step -= 1
            if not self._mid_step:
                self.at_boundary.set()

    def show(self, session: Session, kind: str, text: str, call: str | None) -> None:
        raise NotImplementedError

    def status_changed(self, session_id: str) -> None:
        raise NotImplementedError

    def is_watched(self, session_id: str) -> bool:
        raise NotImplementedError
