"""A person's terminal, in a session of its own. Once it is open, clients talk to the keeper."""

import asyncio
import os
import shlex
import shutil
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from outlast.errors import UsageError
from outlast.host import opening
from outlast.host.methods import repeatable
from outlast.host.opening import Choices
from outlast.journal.events import Created
from outlast.tools import terminal_watch

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.host.lifecycle import Host

_NAME = "t1"


class Open(Choices, kw_only=True):
    key: Annotated[str, Meta(min_length=8, max_length=100)]  # a repeat gets the same terminal
    workspace: str
    argv: list[str]
    columns: int
    rows: int


@repeatable
async def open_(host: Host, params: Open) -> object:
    # A client that leaves must not part the terminal from the event that has it watched.
    return await asyncio.shield(_open(host, params))


def _check_program(name: str, session: Session) -> None:
    """A sandbox starts even if its program cannot, and would say so only on its own screen."""
    folders = [""] if os.path.dirname(name) else os.get_exec_path(session.env)
    if not any(shutil.which(os.path.join(session.root, folder, name)) for folder in folders):
        raise UsageError(f"Could not start: {name}: command not found. Check its name and PATH.")


async def _open(host: Host, params: Open) -> object:
    key = f"terminal:{params.key}"
    if earlier := host.journal.read(key=key, types=[Created]):
        session = host.sessions.load(earlier[0].session)
        opening.supply(host, session, params.env)
    else:
        settings = await opening.new_settings(host, params.workspace, params, "exec")
        session = opening.create(host, f"term-{params.key[:8]}", "exec", settings, params, key=key)
    if not terminal_watch.was_started(session, _NAME):
        argv = params.argv or terminal_watch.shell_of(session).interactive_argv()
        label = shlex.join(argv)
        launch = await host.sandboxes.confine(
            session,
            terminal_watch.launch_for(session, _NAME, argv),
            command=label,
            terminal=True,
            trusted=True,
        )
        if launch.entry is not None:
            _check_program(argv[0], session)
        await session.workspace.accept()
        await host.journal.commit()
        mode, size = session.settings.sandbox, (params.columns, params.rows)
        ending = await terminal_watch.start(session, _NAME, label, launch, mode, *size)
        await host.journal.commit()
        if ending and ending.start_error:
            raise UsageError(f"Could not start: {ending.start_error}. Check its name and PATH.")
    return {"id": terminal_watch.process_id(session, _NAME), "session": session.id}
