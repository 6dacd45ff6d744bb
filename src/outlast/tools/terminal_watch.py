"""A terminal's life in its session, whether an agent opened it or a person."""

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from outlast.agent import watches
from outlast.config.schema import MODES_LOOSEST_FIRST
from outlast.display import one_line
from outlast.errors import NotFound, OutlastError, ToolError
from outlast.faults import fault_point
from outlast.journal.events import Ended, SandboxMode, Started
from outlast.process.records import Exit, Launch
from outlast.process.shells import choose_shell
from outlast.tools import commands

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.process.shells import Shell

NOTICE_LINES = 20
# These describe the terminal that the client ran in.
_OUTER_TERMINAL = ("COLUMNS", "LINES", "TMUX", "TMUX_PANE", "STY", "TERM_PROGRAM", "TERMINFO")


def process_id(session: Session, name: str) -> str:
    """What the keeper and `outlast term` call the session's terminal `name`."""
    return f"{session.id[:6]}-{name}"


def shell_of(session: Session) -> Shell:
    return choose_shell(session.config.shell, session.env)


def was_started(session: Session, name: str) -> bool:
    return name in session.state.running or bool(
        session.journal.read(session=session.id, key=f"watch:{name}", limit=1)
    )


def launch_for(session: Session, name: str, argv: Sequence[str]) -> Launch:
    if not os.path.isdir(session.root):
        raise ToolError(f"The workspace {session.root} was moved or deleted.")
    env = {variable: v for variable, v in session.env.items() if variable not in _OUTER_TERMINAL}
    env |= {"TERM": "xterm-256color", "PWD": session.root}
    process = process_id(session, name)
    return Launch(process, session.id, argv, session.root, env, redact=session.redactions)


async def start(
    session: Session,
    name: str,
    label: str,
    launch: Launch | None,
    mode: SandboxMode,
    columns: int,
    rows: int,
) -> Exit | None:
    """With no launch, it adopts what an earlier host opened. An exit says that it is over."""
    ending = None
    if launch is not None:
        fault_point("terminal.open.before")
        ending = await session.runtime.keeper.open_terminal(launch, columns, rows, label)
        fault_point("terminal.open.after")
    if not was_started(session, name):
        detail = {"process": process_id(session, name), "sandbox": mode}
        session.record(Started(name, "terminal", label, detail))
    return ending


def check_input(session: Session, name: str) -> None:
    """A terminal keeps the sandbox that it was opened in, whatever the session's becomes."""
    if (started := session.state.running.get(name)) is None:
        return
    opened, present = started.detail.get("sandbox", "off"), session.settings.sandbox
    if MODES_LOOSEST_FIRST.index(opened) < MODES_LOOSEST_FIRST.index(present):
        raise ToolError(
            f"Nothing was typed: terminal {name} keeps the sandbox mode that it was opened in "
            f"({opened}), and the session is now {present}. You can still read or close it. "
            "To type, open a new terminal."
        )


def describe(ending: Exit | None) -> str:
    if ending is None:
        return "It is gone, and left no exit record"
    return "It was closed" if ending.ended else commands.describe_exit(ending)


async def watch(session: Session, started: Started) -> None:
    runtime, process = session.runtime, started.detail["process"]
    with contextlib.suppress(OutlastError):  # its folder may be gone; its end is still reported
        session.workspace.job_started(session.id, started.id, started.label)
    await runtime.keeper.wait_tree(process)
    ending = await runtime.keeper.wait(process)
    note = await runtime.sandboxes.settle(session, process, restore=False)
    with contextlib.suppress(OutlastError):
        await session.workspace.job_ended(session.id, started.id)
    summary, screen = describe(ending), ""
    if session.state.has_model:
        try:
            screen = (await runtime.keeper.ask_terminal("read_terminal", id=process))["text"]
        except NotFound:
            if ending and ending.ended:
                summary = "It ended when the keeper that held it did"
    ended = Ended(started.id, summary, commands.exit_code(ending) if ending else None)
    lines = [f"Terminal {started.id} ({one_line(started.label)}) ended. {summary}."]
    lines += screen.splitlines()[-NOTICE_LINES:]
    by_itself = session.state.has_model and not (ending and ending.ended)
    watches.finish(session, ended, lambda: "\n".join(lines), wake=by_itself)
    if note:
        session.notify(note, wake=False)
    session.journal.after_commit(lambda: runtime.keeper.drop(process))


async def end(session: Session, started: Started) -> None:
    await commands.end_tree(session, started.detail["process"])
