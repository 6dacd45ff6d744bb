"""The blocking client."""

import base64
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec

from outlast.client.api.pool import Pool
from outlast.client.api.results import Completed, as_info
from outlast.client.api.session import Path, Paths, Session, listed, read_images
from outlast.client.api.terminal import Terminal, TerminalInfo
from outlast.client.api.waiting import needs_person
from outlast.client.commands import follow_command
from outlast.client.connection import Connection, environment
from outlast.client.credentials import call_with_keys
from outlast.client.terminals import Terminals
from outlast.errors import Conflict, NotFound
from outlast.home import Home
from outlast.journal.events import SandboxMode
from outlast.journal.summary import SessionInfo
from outlast.system import disk
from outlast.workspace.projects import project_of


class Client:
    """Works in `folder`, and starts a host when it first needs one. Threads may share it.

    Its sessions' commands get `env`, without the secrets in it. The default is this process's
    environment, as it is now.
    """

    def __init__(
        self, folder: Path = ".", *, home: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self.folder = os.path.abspath(os.path.expanduser(folder))
        self._env = environment() if env is None else dict(env)
        self._pool = Pool(Home(home or self._env.get("OUTLAST_HOME")))
        self._terminals = Terminals(self._pool.home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End this client's waits, in every thread. Sessions, commands and terminals go on."""
        self._pool.close()

    def start(
        self,
        task: str = "",
        *,
        name: str | None = None,
        model: str | None = None,
        sandbox: SandboxMode | None = None,
        worktree: bool = False,
        images: Paths = (),
        max_steps: int | None = None,
        max_cost_usd: float | None = None,
    ) -> Session:
        """Start a session. If `name` already has this task, find it as it is and send nothing."""
        params = {"task": task, "name": name, "reuse": name is not None, "worktree": worktree}
        params |= {"model": model, "sandbox": sandbox, "workspace": self.folder}
        limits = {"max_steps": max_steps, "max_cost": max_cost_usd}
        request = {**params, **limits, "images": read_images(images), "env": self._env}
        with self._pool.borrow() as connection:
            try:
                started = call_with_keys(connection, "session.start", **request)
            except Conflict:  # a twin of this script may have just taken the name
                started = call_with_keys(connection, "session.start", **request)
            info, message = started["session"], started["message"]
            if message is None and name is not None:
                message = self._same_task(connection, info, task)
        return Session(self._pool, self._env, info, message)

    def session(self, name: str) -> Session:
        """Find a session by its name in this folder's project, or by the start of its id."""
        project = project_of(disk.canonical(self.folder))
        for info in self._pool.call("sessions.list"):
            if (info["name"], info["project"]) == (name, project):
                return Session(self._pool, self._env, info)
        info = self._pool.call("sessions.info", session=name)
        if info["name"] == name and info["project"] != project:
            raise NotFound(
                f"This project has no session {name}. For the one in {info['workspace']}, use a "
                f"Client of that folder, or its id, {info['id']}."
            )
        return Session(self._pool, self._env, info)

    def sessions(self, *, archived: bool = False) -> list[SessionInfo]:
        """The home's sessions, in every folder."""
        return [as_info(info) for info in self._pool.call("sessions.list", all=archived)]

    def exec(
        self,
        command: Sequence[Path] | str,
        *,
        key: str | None = None,
        stdin: bytes | None = None,
        timeout_s: float | None = None,
        sandbox: SandboxMode | None = None,
    ) -> Completed:
        """Run a program, or a line for the shell. A repeat with its `key` gets the first outcome.

        Raises NeedsPerson if it is parked or needs an approval.
        """
        output = {"stdout": bytearray(), "stderr": bytearray()}
        with self._pool.borrow() as connection:
            session = connection.call(
                "exec.start",
                workspace=self.folder,
                argv=command if isinstance(command, str) else listed(command),
                key=key,
                timeout=timeout_s,
                sandbox=sandbox,
                stdin=base64.b64encode(stdin).decode() if stdin else None,
                env=self._env,
            )["id"]
            for kind, content in follow_command(connection, session, self._env):
                if kind in output:
                    output[kind] += content
                elif kind == "status" and (content["parked"] or content["approvals"]):
                    raise needs_person(content)
        return Completed(
            exit_code=int(content.get("exit_code", content.get("failed", False))),
            stdout=bytes(output["stdout"]),
            stderr=bytes(output["stderr"]),
            note=content["detail"]["note"] if "detail" in content else content["text"],
            session=session,
        )

    def open_terminal(
        self,
        argv: Sequence[Path] = (),
        *,
        columns: int = 120,
        rows: int = 40,
        sandbox: SandboxMode | None = None,
    ) -> Terminal:
        """Run a program in a new terminal. With no `argv`, a shell."""
        opened = self._terminals.open(
            listed(argv),
            folder=self.folder,
            columns=columns,
            rows=rows,
            sandbox=sandbox,
            env=self._env,
        )
        return Terminal(self._terminals, opened)

    def terminal(self, terminal_id: str) -> Terminal:
        """Find a terminal by the start of its id."""
        return Terminal(self._terminals, self._terminals.read(terminal_id)["id"])

    def terminals(self) -> list[TerminalInfo]:
        """Oldest first, with some that have ended."""
        return msgspec.convert(self._terminals.list(), list[TerminalInfo])

    def _same_task(self, connection: Connection, info: dict[str, Any], task: str) -> int | None:
        """The task's message. Another task's answer must never pass for this one's."""
        name, folder = info["name"], info["origin"] or info["workspace"]
        way_on = f"Choose another name, or archive that one: client.session({name!r}).archive()"
        if not (disk.contains(folder, self.folder) and disk.contains(self.folder, folder)):
            raise Conflict(f"This project's session {name} works in {folder}. {way_on}")
        if not task.strip():
            return None
        queued = (event for event in connection.history(info["id"]) if event["type"] == "queued")
        first = next((event for event in queued if event["sender"] == "user"), None)
        if first is None or not _is_stored_form(first["text"], task):
            raise Conflict(f"The session {name} was started with another task. {way_on}")
        return int(first["seq"])


def _is_stored_form(stored: str, task: str) -> bool:
    """A secret in a task is redacted before the task is stored."""
    first, *others = stored.split("[redacted]")
    if not others:
        return stored == task
    return task.startswith(first) and task.endswith(others[-1]) and all(o in task for o in others)
