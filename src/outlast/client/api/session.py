"""A handle on one session."""

import contextlib
import os
from collections.abc import Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from outlast.client import changes
from outlast.client.api import waiting
from outlast.client.api.pool import Pool, closed_error
from outlast.client.api.results import Live, Merged, as_event, as_info
from outlast.client.connection import Connection
from outlast.client.credentials import call_with_keys
from outlast.client.turns import is_settled, supply_stored_key
from outlast.errors import Conflict, NotFound, UsageError
from outlast.images import read_image
from outlast.journal.events import Asked, Choice, Event, SandboxMode
from outlast.journal.summary import SessionInfo

if TYPE_CHECKING:
    from outlast.client.api.review import Commit, Diff, Undoing

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def read_images(paths: Paths) -> list[dict[str, str]]:
    return [read_image(path) for path in listed(paths)]


def listed(paths: Paths) -> list[str]:
    """One path is not taken for a sequence of letters."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


class Session:
    """It lives in the host: dropping this object, or exiting, cancels nothing."""

    def __init__(
        self, pool: Pool, env: Mapping[str, str], info: dict[str, Any], message: int | None = None
    ) -> None:
        self.id: str = info["id"]
        self.name: str = info["name"]
        self._pool, self._env = pool, dict(env)
        self._message = message  # the last one sent through this handle

    def __repr__(self) -> str:
        return f"<Session {self.name} {self.id}>"

    def info(self) -> SessionInfo:
        """Its state now. This resumes nothing."""
        return as_info(self._call("sessions.info"))

    def history(self, after: int = 0) -> Generator[Event]:
        """The events stored so far, with `seq` above `after`. This resumes nothing."""
        with self._pool.borrow() as connection:
            yield from map(as_event, connection.history(self.id, after))

    def events(self, after: int = 0, *, forever: bool = False) -> Generator[Event | Live]:
        """Stored events, each once and in order, and live text between them.

        It ends when the session is idle or needs a person, unless `forever`. Whatever the caller
        did about that in the loop counts: an approval, or another message, keeps it going.
        """
        with self._pool.borrow() as connection:
            items = connection.follow(self.id, after, env=self._env)
            with contextlib.closing(items):
                for kind, content in items:
                    if kind == "event":
                        yield as_event(content)
                    elif kind == "live":
                        yield msgspec.convert(content, Live)
                    elif kind == "reconnecting":
                        yield Live("reset")
                    elif kind == "status" and self._is_over(connection, content) and not forever:
                        return
        raise closed_error()

    def _is_over(self, connection: Connection, info: dict[str, Any]) -> bool:
        if info["needs_key"] and supply_stored_key(connection, info, self._env):
            return False
        if not _stands_still(info):
            return False
        now = connection.call("sessions.info", session=self.id)
        return _stands_still(now) and now["seq"] == info["seq"]

    def send(self, text: str, *, images: Paths = (), key: str | None = None) -> int:
        """Queue a message, and return its number. A repeat with the same `key` sends nothing."""
        once = None if key is None else _request_id(self.id, key)
        params = {"text": text, "images": read_images(images), "env": self._env}
        try:
            message: int = self._call("mail.send", request_id=once, **params)["message"]
        except Conflict as error:
            if once and once in str(error):
                raise Conflict(
                    f"The key {key!r} was used for another message. Give this one its own."
                ) from None
            raise
        self._message = message
        return message

    def wait(
        self,
        message: int | None = None,
        *,
        timeout_s: float | None = None,
        through_approvals: bool = False,
    ) -> str:
        """The answer to a message: by default, to the last one sent through this handle.

        Raises NeedsPerson, TurnFailed or TimedOut. With `through_approvals`, it waits for somebody
        else to answer those.
        """
        with self._pool.borrow() as connection:
            info = connection.call("session.supply", session=self.id, env=self._env)
            message = message or self._message
            if message and message > info["seq"]:
                raise NotFound(f"{self.name} has no message {message}. Pass what `send` returned.")
            wait = waiting.Wait(connection, info, self._env, timeout_s, through_approvals)
            return wait.for_answer_to(message)

    def approve(self, approval: str | None = None, *, remember: bool = False) -> Asked:
        """Allow what it asks for. Name the approval's id if several are pending."""
        return self._decide(approval=approval, allow=True, remember=remember)

    def deny(self, approval: str | None = None, *, note: str = "") -> Asked:
        """Refuse what it asks for. The model gets the note, and goes on."""
        return self._decide(approval=approval, allow=False, note=note)

    def resolve(self, choice: Choice, *, note: str = "", call: str | None = None) -> SessionInfo:
        """Say what became of a parked call."""
        self._call("session.supply", env=self._env)
        return as_info(self._call("call.resolve", choice=choice, note=note, call=call))

    def interrupt(self) -> SessionInfo:
        """End the turn. Jobs and terminals carry on."""
        return self._halt("turn.interrupt")

    def suspend(self) -> SessionInfo:
        """Hold it after the step in flight."""
        return self._halt("turn.suspend")

    def stop(self, *, force: bool = False) -> SessionInfo:
        """End the turn, and every process that it owns."""
        return self._halt("turn.stop", force=force)

    def archive(self) -> SessionInfo:
        """Stop it and free its name. Nothing is deleted."""
        return self._halt("turn.archive")

    def resume(
        self,
        *,
        model: str | None = None,
        sandbox: SandboxMode | None = None,
        max_steps: int | None = None,
        max_cost_usd: float | None = None,
    ) -> SessionInfo:
        """Lift a hold, or take up a failed or interrupted turn, with this client's environment."""
        choices = {"sandbox": sandbox, "max_steps": max_steps, "max_cost": max_cost_usd}
        return as_info(self._call_with_keys("session.resume", model=model, **choices))

    def fork(
        self, *, name: str | None = None, step: int | None = None, model: str | None = None
    ) -> Session:
        """A new, idle session with this one's conversation, as it stood after `step`."""
        info = self._call_with_keys("session.fork", name=name, step=step, model=model)
        return Session(self._pool, self._env, info)

    def diff(self, paths: Paths | None = None, *, after_step: int | None = None) -> Diff:
        """This session's changes alone. Paths are absolute, or count from the workspace."""
        from outlast.client.api.review import Diff

        return msgspec.convert(self._diff("diff", paths, after_step), Diff)

    def patch(self, paths: Paths | None = None, *, after_step: int | None = None) -> bytes:
        """The same changes, for `git apply`."""
        return changes.patch_of(self._diff("patch", paths, after_step))

    def undo(
        self,
        paths: Paths | None = None,
        *,
        key: str | None = None,
        keep: Paths = (),
        after_step: int | None = None,
        redo: bool = False,
        force: bool = False,
        yes: bool = False,
        dry_run: bool = False,
    ) -> Undoing:
        """Take its changes back, and keep everybody else's. Files in `conflicts` stay as they are.

        A file that changed during a command may hold a save of the user's: that needs `yes`.
        A repeat with the same `key` changes nothing, and returns the first outcome.
        """
        from outlast.client.api import review

        options: dict[str, Any] = {"paths": self._only(paths), "keep": self._within(keep)}
        options |= {"after_step": after_step, "redo": redo, "force": force}
        once = "" if key is None else _request_id(f"undo {self.id}", key)
        with self._pool.borrow() as connection:
            return review.undo(connection, self.id, once, yes=yes, dry_run=dry_run, **options)

    def commit(self, message: str, paths: Paths | None = None, *, jobs: bool = False) -> Commit:
        """Commit its changes alone. With `jobs`, also what changed while its jobs ran."""
        from outlast.client.api.review import Commit

        only = self._only(paths)
        with self._pool.borrow() as connection:
            made = changes.commit(
                connection, self.id, message, paths=only, jobs=jobs, env=self._env
            )
        return Commit(**made)

    def merge(self, message: str | None = None) -> Merged:
        """Bring a worktree session's changes to the folder that it was started in."""
        with self._pool.borrow() as connection:
            merged = changes.merge(connection, self.id, message, env=self._env)
        return msgspec.convert(merged, Merged)

    def _diff(self, form: str, paths: Paths | None, after_step: int | None) -> dict[str, Any]:
        only = self._only(paths)
        with self._pool.borrow() as connection:
            return changes.diff(connection, self.id, form=form, paths=only, after_step=after_step)

    def _only(self, paths: Paths | None) -> list[str]:
        """A filter that matched nothing must not come to mean every file."""
        if not (only := self._within(paths or ())) and paths is not None:
            raise UsageError("`paths` is empty. Name a file, or leave it out to mean all of them.")
        return only

    def _within(self, paths: Paths) -> list[str]:
        """As the history spells them. Otherwise `keep="./a"` would keep nothing."""
        if not (given := listed(paths)):
            return []
        root = self._call("sessions.info")["workspace"]
        return changes.relative_paths(given, root, root)

    def _call(self, method: str, **params: Any) -> Any:
        return self._pool.call(method, session=self.id, **params)

    def _call_with_keys(self, method: str, **params: Any) -> Any:
        with self._pool.borrow() as connection:
            return call_with_keys(connection, method, session=self.id, env=self._env, **params)

    def _decide(self, **params: object) -> Asked:
        self._call("session.supply", env=self._env)
        return msgspec.convert(self._call("call.decide", **params)["asked"], Asked)

    def _halt(self, method: str, **params: object) -> SessionInfo:
        self._call(method, **params)
        return as_info(self._call("turn.halted"))


def _request_id(session: str, key: str) -> str:
    import hashlib

    return hashlib.sha256(ascii((session, key)).encode()).hexdigest()


def _stands_still(info: dict[str, Any]) -> bool:
    return is_settled(info) or bool(info["approvals"])
