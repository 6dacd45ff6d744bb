"""The slash commands: one table, from which help and completion are made too."""

from __future__ import annotations

import difflib
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from outlast.chat import keys, rows
from outlast.chat.commands import changes, sessions, settings
from outlast.chat.screen import PROMPT
from outlast.errors import UsageError

if TYPE_CHECKING:
    from outlast.chat.app import Chat

_COMMAND = re.compile(r"/([\w?-]+)(?:\s+(.*))?", re.DOTALL)


class Command(NamedTuple):
    run: Callable[[Chat, str], Awaitable[None]]
    summary: str
    argument: str = ""  # in brackets if it may be left out
    # Values for the argument, each with a note, given what is typed so far.
    choices: Callable[[Chat, str], dict[str, str]] | None = None

    @property
    def is_whole(self) -> bool:
        return self.argument[:1] in ("", "[")


async def _help(chat: Chat, _: str) -> None:
    usages = {f"/{name} {each.argument}": each.summary for name, each in COMMANDS.items()}
    marks = {
        "@path": "attach a file, a folder's listing or an image",
        "!command": "run it yourself",
    }
    column, width = max(map(len, usages)) + 4, chat.screen.width
    for table in (usages, marks | keys.HELP):
        chat.screen.print([[]])
        for name, text in table.items():
            if width >= 2 * column:
                chat.screen.print(rows.wrapped(text, "", width, f"  {name}".ljust(column), "cyan"))
            else:
                chat.screen.print([rows.line(("cyan", name)), *rows.wrapped(text, "", width, "  ")])


COMMANDS = {
    "help": Command(_help, "commands and keys"),
    "model": Command(settings.model, "switch the model", "MODEL", settings.models),
    "plan": Command(settings.plan, "read-only planning, on or off", "[TASK]"),
    "sandbox": Command(settings.sandbox, "what commands may touch", "MODE", settings.modes),
    "diff": Command(changes.diff, "what this session changed", "[PATH]"),
    "undo": Command(changes.undo, "take back the last turn's changes, or all"),
    "redo": Command(changes.redo, "take back the last undo"),
    "commit": Command(changes.commit, "commit this session's changes alone", "MESSAGE"),
    "compact": Command(sessions.compact, "summarize the conversation to free context", "[FOCUS]"),
    "continue": Command(sessions.go_on, "go on after a pause or a failure", "[STEPS|$USD]"),
    "new": Command(sessions.new, "begin another session", "[NAME]"),
    "fork": Command(sessions.fork, "go on in a copy of this conversation", "[NAME]"),
    "sessions": Command(sessions.switch, "switch to another session", "NAME", sessions.names),
    "jobs": Command(sessions.jobs, "list jobs, read one, or end one", "[ID|end ID]"),
    "cost": Command(sessions.cost, "tokens, context and cost"),
    "detach": Command(sessions.detach, "leave, and let the session carry on"),
    "quit": Command(sessions.quit_, "interrupt the turn, and leave"),
}
_ALIASES = {"?": "help", "clear": "new", "resume": "sessions", "status": "cost", "exit": "quit"}


def find(name: str) -> Command | None:
    return COMMANDS.get(_ALIASES.get(name.lower(), name.lower()))


def starting_with(start: str) -> list[tuple[str, Command]]:
    names = [*COMMANDS, *(_ALIASES if start else ())]
    return [
        (name, each) for name in names if name.startswith(start.lower()) and (each := find(name))
    ]


def is_command(typed: str) -> bool:
    """A message may begin with a path, as in `/etc/hosts is wrong`."""
    return bool(_COMMAND.fullmatch(typed.rstrip()))


async def carry_out(chat: Chat, typed: str) -> None:
    if not (parts := _COMMAND.fullmatch(typed.rstrip())):
        await chat.send(typed)
        return
    name, argument = parts[1], parts[2] or ""
    if (command := find(name)) is None:
        chat.draft.give_back(typed)
        close = difflib.get_close_matches(name, COMMANDS, n=1)
        hint = f"Did you mean /{close[0]}?" if close else "/help lists them."
        raise UsageError(f"There is no command /{name}. {hint} To send it, begin with a space.")
    if argument and not command.argument:
        raise UsageError(f"/{name} takes nothing after it.")
    if argument or command.is_whole:
        chat.screen.print([[], *rows.wrapped(typed.strip(), "dim", chat.screen.width, PROMPT)])
        await command.run(chat, argument)
    elif command.choices and command.choices(chat, "") and not chat.draft.buffer.text:
        chat.draft.set(f"/{name} ")  # which opens the menu of its choices
    elif command.choices:
        raise UsageError(f"There is nothing for /{name} to offer. Give a {command.argument}.")
    else:
        raise UsageError(f"Write it as: /{name} {command.argument}")
