"""A loaded session: its state, and what tools and the host can do to it."""

import asyncio
import functools
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from outlast.agent.interruption import Stretch
from outlast.agent.state import SessionState
from outlast.config import Config, load_config
from outlast.display import describe_call
from outlast.environment import redactable
from outlast.journal.events import (
    Asked,
    Cancelled,
    Decided,
    EnvironmentSet,
    Event,
    Held,
    Interrupted,
    Queued,
    Settings,
)
from outlast.system import locks

if TYPE_CHECKING:
    from outlast.agent.runtime import Runtime
    from outlast.models.conversation import Conversation
    from outlast.tools.base import Call, Tool
    from outlast.workspace.workspace import Workspace


CLOCK_CHECK_S = 30  # the loop's own clock stands still while a laptop sleeps


class Session:
    def __init__(self, runtime: Runtime, state: SessionState) -> None:
        self.runtime = runtime  # .keeper, .sessions, .workspaces, .sandboxes, .models
        self.home = runtime.home
        self.journal = runtime.journal
        self.state = state
        self.id = state.created.session
        self.name = state.created.name
        self.tools: dict[str, Tool[Any, Any]] | None = None
        self.prompted_for = state.settings if state.prompt else None
        self.unusable_replies = 0
        self.awaits_key = False
        self.attended = False  # its turn was started by a client that can answer approvals
        self.conversation: Conversation | None = None
        self.encoded = (-1, 0)  # the epoch of the conversation, and how many messages it holds
        self.estimated = (-1, 0, 0)  # the same, and their tokens
        self.calls: dict[str, Call] = {}
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self.waits: list[str] = []
        self.draft: list[str] = []  # the reply so far, for a client that joins mid-stream
        self._redacting: tuple[object, tuple[str, ...]] = (None, ())
        self._stretches: set[Stretch] = set()
        self._waiters: list[tuple[Callable[[], object], asyncio.Future[None]]] = []

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def root(self) -> str:
        return self.state.settings.workspace

    @property
    def project(self) -> str:
        return self.state.settings.project

    @property
    def env(self) -> dict[str, str]:
        return self.state.env

    @property
    def secrets(self) -> dict[str, str]:
        return self.runtime.secrets.get(self.id, {})

    @functools.cached_property
    def config(self) -> Config:
        """Read again at the start of each turn."""
        return load_config(self.home, self.root)

    @property
    def workspace(self) -> Workspace:
        return self.runtime.workspaces.open(self.root)

    @property
    def mid_turn(self) -> bool:
        """Whether it relies on its uncommitted work. A guest does for as long as it is there."""
        if self.state.created.role == "guest" and not self.state.hold:
            lock = self.home.join("guests", f"{self.id}.lock")
            return self.state.mid_turn or locks.probe(lock) != "free"
        return self.state.mid_turn

    @property
    def missing_key(self) -> str | None:
        variable = self.settings.endpoint and self.settings.endpoint.key_variable
        if variable:
            return None if variable in self.secrets else variable
        return None if self.secrets else next(iter(self.state.withheld), None)

    def set_environment(self, env: dict[str, str], secrets: dict[str, str]) -> None:
        withheld = tuple(name for name, value in secrets.items() if redactable({name: value}))
        if (env, withheld) != (self.env, self.state.withheld):
            self.record(EnvironmentSet(env, withheld))
        self.runtime.give_secrets(self, secrets)

    async def await_key(self) -> None:
        if self.missing_key:
            await self.runtime.keeper.connect()  # it may be holding the key for this host
        if self.missing_key:
            self.awaits_key = True
            self.changed()
            try:
                await self.until(lambda: not self.missing_key)
            finally:
                self.awaits_key = False
                self.changed()

    @property
    def redactions(self) -> tuple[str, ...]:
        if self._redacting[0] is not self.secrets:
            self._redacting = (self.secrets, redactable(self.secrets))
        return self._redacting[1]

    def redact(self, text: str) -> str:
        for secret in self.redactions:
            text = text.replace(secret, "[redacted]")
        return text

    def reload_config(self) -> None:
        self.__dict__.pop("config", None)

    def record[E: Event](self, event: E) -> E:
        """Append and apply. `await journal.commit()` before acting on it outside the host."""
        self.journal.append(self.id, event)
        self.state.apply(event)
        if isinstance(event, (Interrupted, Held, Cancelled)):
            for stretch in self._stretches:
                if self._must_stop(stretch.task, on_hold=stretch.on_hold):
                    stretch.cut()
        self.changed()
        return event

    def changed(self) -> None:
        for condition, met in self._waiters:
            if not met.done() and condition():
                met.set_result(None)
        self.runtime.sessions.touch(self)

    async def until(self, condition: Callable[[], object], deadline: float | None = None) -> bool:
        """Wait for what this session's events will make true. False if the deadline comes first.

        The deadline is on the wall clock, so that it means the same to the next host. A clock
        that is set back meanwhile does not lengthen the wait.
        """
        skew_s = time.time() - time.monotonic()
        while not condition():
            now = max(time.time(), time.monotonic() + skew_s)
            left_s = None if deadline is None else min(deadline - now, CLOCK_CHECK_S)
            if left_s is not None and left_s <= 0:
                return False
            waiter = (condition, asyncio.get_running_loop().create_future())
            self._waiters.append(waiter)
            try:
                await asyncio.wait([waiter[1]], timeout=left_s)
            finally:
                self._waiters.remove(waiter)
        return True

    def notify(self, text: str, *, wake: bool = True) -> Queued:
        """Tell the model, once, before its next request. `wake` starts a turn if it is idle."""
        return self.record(Queued("runtime", self.redact(text), wake=wake, chain=self.state.chain))

    def show(self, kind: str, text: str, call: str | None = None) -> None:
        """Pass clients something that is not stored: text, reasoning, reset, output or notice."""
        self.runtime.show(self, kind, text, call)

    @contextmanager
    def waiting(self, detail: str) -> Iterator[None]:
        """Say in `ls` and to clients what it waits for, as in "the lease, held by alice"."""
        self.waits.append(detail)
        self.runtime.status_changed(self.id)
        try:
            yield
        finally:
            self.waits.remove(detail)
            self.runtime.status_changed(self.id)

    def interruptible(self, *, on_hold: bool = False) -> Stretch:
        """A `with` block that an interrupt ends with `Interruption`; if `on_hold`, a hold too."""
        task = asyncio.current_task()
        assert task is not None
        already = self._must_stop(task, on_hold=on_hold)
        return Stretch(self._stretches, task, on_hold=on_hold, already=already)

    def _must_stop(self, task: asyncio.Task[Any], *, on_hold: bool) -> bool:
        state = self.state
        if state.interrupting or (on_hold and state.hold is not None):
            return True
        return any(c.cancelled and self.tasks.get(c.place) is task for c in state.calls.values())

    async def approval(
        self, kind: str, subject: str, reason: str = "", *, call: Call | None = None
    ) -> Decided:
        """Ask a person. The same question, asked again after a crash, is the same approval."""
        question = f"{call.key if call else self.id} {kind} {subject}"
        name = hashlib.sha256(question.encode()).hexdigest()[:8]
        if call and name in call.pending.decisions:
            return call.pending.decisions[name]
        if name not in self.state.approvals:
            request = call.pending.request if call and kind != "command" else None
            action = describe_call(request.name, request.arguments, 2_000) if request else ""
            self.record(Asked(name, kind, subject, reason, call.id if call else None, action))
        asked = self.state.approvals[name]
        try:
            await self.until(lambda: name not in self.state.approvals)
        except asyncio.CancelledError:
            if call is None and self.runtime.running and name in self.state.approvals:
                self.record(Decided(name, allow=False, note="Nothing waits for it any more."))
            raise
        await self.journal.commit()
        decisions = self.journal.read(session=self.id, types=[Decided], after=asked.seq)
        return next((d for d in decisions if d.id == name), Decided(name, allow=False))
