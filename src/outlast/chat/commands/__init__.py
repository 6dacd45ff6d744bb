"""The slash commands: one table, from which help and completion are made too."""

import difflib
import functools
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from outlast.chat import keys, rows
from outlast.chat.commands import changes, extensions, sessions, settings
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
    is_skill: bool = False  # it sends a message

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


def _skill(name: str, summary: str, hint: str) -> Command:
    argument = hint if hint[:1] == "[" else f"[{hint or '…'}]"
    return Command(functools.partial(extensions.call_skill, name), summary, argument, is_skill=True)


COMMANDS = {
    "help": Command(_help, "commands and keys"),
    "model": Command(settings.model, "switch the model", "MODEL", settings.models),
    "effort": Command(settings.effort, "how hard the model thinks", "LEVEL", settings.efforts),
    "plan": Command(settings.plan, "read-only planning, on or off", "[TASK]"),
    "sandbox": Command(settings.sandbox, "what commands may touch", "MODE", settings.modes),
    "diff": Command(changes.diff, "what this session changed", "[PATH]"),
    "undo": Command(changes.undo, "take back the last turn's changes, or all"),
    "redo": Command(changes.redo, "take back the last undo"),
    "commit": Command(changes.commit, "commit this session's changes alone", "MESSAGE"),
    "review": _skill("review", "look for faults in the uncommitted changes", "WHAT"),
    "init": _skill("init", "write an AGENTS.md for this project", "WISHES"),
    "compact": Command(sessions.compact, "summarize the conversation to free context", "[FOCUS]"),
    "continue": Command(sessions.go_on, "go on after a pause or a failure", "[STEPS|$USD]"),
    "new": Command(sessions.new, "begin another session", "[NAME]"),
    "fork": Command(sessions.fork, "go on in a copy of this conversation", "[NAME]"),
    "rewind": Command(
        sessions.rewind, "edit an earlier message, in a copy", "N", sessions.requests
    ),
    "sessions": Command(sessions.switch, "switch to another session", "NAME", sessions.names),
    "jobs": Command(sessions.jobs, "list jobs, read one, or end one", "[ID|end ID]"),
    "skills": Command(extensions.skills, "list the skills, each of which is a command too"),
    "mcp": Command(extensions.servers, "list the MCP servers"),
    "copy": Command(sessions.copy, "copy the last reply"),
    "cost": Command(sessions.cost, "tokens, context and cost"),
    "detach": Command(sessions.detach, "leave, and let the session carry on"),
    "quit": Command(sessions.quit_, "interrupt the turn, and leave"),
}
_ALIASES = {"?": "help", "clear": "new", "resume": "sessions", "exit": "quit"} | dict.fromkeys(
    ("status", "context", "usage"), "cost"
)
# What other agents have a slash command for, and Outlast a command in the shell.
_IN_THE_SHELL = {
    "export": "outlast log NAME --markdown",
    "permissions": "outlast rules",
    "approvals": "outlast rules",
    "config": "outlast config",
    "login": "outlast config key PROVIDER",
    "memory": "outlast config instructions",
    "doctor": "outlast doctor",
}


def find(chat: Chat, name: str) -> Command | None:
    name = name.lower()
    command = COMMANDS.get(_ALIASES.get(name, name))
    if (skill := chat.skills.get(name)) and (command is None or command.is_skill):
        return _skill(name, skill["description"], skill["hint"])
    return command


def starting_with(chat: Chat, start: str) -> list[tuple[str, Command]]:
    """The one of exactly that name first, so that Enter runs no other."""
    start, names = (
        start.lower(),
        dict.fromkeys([*COMMANDS, *chat.skills, *(_ALIASES if start else ())]),
    )
    found = sorted((name for name in names if name.startswith(start)), key=start.__ne__)
    return [(name, each) for name in found if (each := find(chat, name))]


def is_message(chat: Chat, typed: str) -> bool:
    """One may begin with a path, as in `/etc/hosts is wrong`."""
    parts = _COMMAND.fullmatch(typed.rstrip())
    if not (parts and (command := find(chat, parts[1]))):
        return not parts
    return command.is_skill or (command is COMMANDS["plan"] and bool(parts[2]))


async def carry_out(chat: Chat, typed: str) -> None:
    if not (parts := _COMMAND.fullmatch(typed.rstrip())):
        await chat.send(typed)
        return
    name, argument = parts[1], parts[2] or ""
    if find(chat, name) is None:
        await chat.find_skills()  # it may have been written a moment ago
    if (command := find(chat, name)) is None:
        chat.draft.give_back(typed)
        close = difflib.get_close_matches(name, [*COMMANDS, *chat.skills], n=1)
        hint = f"Did you mean /{close[0]}?" if close else "/help lists them."
        hint = f"In a shell, use `{_IN_THE_SHELL[name]}`." if name in _IN_THE_SHELL else hint
        raise UsageError(f"There is no command /{name}. {hint} To send it, begin with a space.")
    if argument and not command.argument:
        raise UsageError(f"/{name} takes nothing after it.")
    if not is_message(chat, typed):  # `send` unfolds one, after it has looked for typed @files
        argument = chat.draft.unfolded(argument).strip()
    if command.is_skill:
        await command.run(chat, argument)
    elif argument or command.is_whole:
        chat.screen.print([[], *rows.wrapped(typed.strip(), "dim", chat.screen.width, PROMPT)])
        await command.run(chat, argument)
    elif command.choices and not command.choices(chat, ""):
        raise UsageError(f"There is nothing for /{name} to offer yet.")
    elif command.choices and not chat.draft.buffer.text:
        chat.draft.set(f"/{name} ")  # which opens the menu of its choices
    else:
        raise UsageError(f"Write it as: /{name} {command.argument}")
