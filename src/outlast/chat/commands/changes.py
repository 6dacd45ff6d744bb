"""`/diff`, `/undo`, `/redo` and `/commit`."""

import functools
import io
from typing import TYPE_CHECKING, Any

from prompt_toolkit.application import in_terminal

from outlast.chat import calls, rows
from outlast.chat.questions import Option, Question
from outlast.cli.change_lines import reason_lines, stat_lines, undo_lines
from outlast.cli.colour import Painter
from outlast.client import changes
from outlast.display import counted

if TYPE_CHECKING:
    from outlast.chat.app import Chat

Json = dict[str, Any]

MOST_DIFF_LINES = 3_000
MOST_LISTED_FILES = 50
_plain = Painter(io.StringIO())


async def diff(chat: Chat, path: str) -> None:
    session, screen = chat.conversation.id, chat.screen
    paths = [path.removeprefix("@").strip('"').removeprefix("./").rstrip("/")] if path else []
    found = await chat.connection.run(lambda link: changes.diff(link, session, paths=paths))
    room, left_out = MOST_DIFF_LINES, 0
    for entry in found["files"]:
        if (size := entry["diff"].count("\n") + 2) > room:
            left_out += 1
            continue
        room -= size
        counts = ("green", f"  +{entry['added']}"), ("red", f" -{entry['removed']}")
        note = "" if entry["status"] == "modified" else f"  {entry['status']}"
        note += "  with others' changes to the same lines" * entry["entangled"]
        title = rows.styled(("bold", entry["path"]), *counts, ("dim", note), width=screen.width)
        screen.print([[], *title, *calls.diff(entry["diff"], screen.width)])
    *_, total = "No changes.", *stat_lines(found["files"], _plain)
    if left_out:
        command = f"outlast diff {chat.info['name']}"
        total += f". Too long to show here: {counted(left_out, 'file')}. `{command}` has all."
    screen.say(total.strip())


async def undo(chat: Chat, _: str) -> None:
    """Asks first, since a file that changed during a command may hold a save of the user's."""
    session, start = chat.conversation.id, chat.conversation.turns.last_start

    async def preview(after_step: int | None) -> Json:
        return await chat.connection.run(
            lambda link: changes.preview_undo(link, session, after_step=after_step)
        )

    everything = await preview(None)
    last = await preview(start) if start and everything["files"] else everything
    if not everything["files"]:
        _report(chat, everything, "Nothing to undo.")
        return
    only_turn = len(chat.conversation.turns) == 1 and last["files"] == everything["files"]
    if only_turn or not (last["files"] or last["conflicts"]):
        last = everything

    def option(word: str, meaning: str, found: Json) -> Option:
        selection = {
            "through": found["through"],
            "after_step": None if found is everything else start,
        }
        return Option(word, meaning, functools.partial(_carry_out, chat, session, **selection))

    async def decline() -> None:
        chat.screen.say("Nothing was undone.")

    options = [option("yes", "/redo takes it back", last)]
    if last is not everything:
        size = counted(len(everything["files"]), "file")
        options.append(option("all", f"undo the whole session instead ({size})", everything))
    options.append(Option("no", "leave them", decline))
    lines = list(undo_lines(last, _plain, preview=True))
    if len(lines) > MOST_LISTED_FILES:
        lines[MOST_LISTED_FILES:] = [f"and {len(lines) - MOST_LISTED_FILES:,} more lines"]
    doubtful = {entry["path"]: entry["during"][-1] for entry in last["files"] if entry["during"]}
    warning = "These changed during a command, so a save of yours would be among them:"
    reason = "\n".join([warning, *reason_lines(doubtful)]) if doubtful else ""
    title = f"Undo {'this session' if last is everything else 'the last turn'}'s changes?"
    chat.questions.ask(Question("undo", title, "\n".join(lines), reason, options, dismissible=True))


async def redo(chat: Chat, _: str) -> None:
    chat.spawn(_carry_out(chat, chat.conversation.id, redo=True))


async def commit(chat: Chat, message: str) -> None:
    session = chat.conversation.id
    async with in_terminal():  # signing may ask for a passphrase
        done = await chat.connection.run(lambda link: changes.commit(link, session, message))
    if done["commit"]:
        chat.screen.say(done["output"] or done["commit"], "")
    else:
        chat.screen.say("Nothing to commit: the session has no changes that HEAD lacks.")
    if done["left_out"]:
        chat.screen.say("\n".join(["Left out:", *reason_lines(done["left_out"])]), "yellow")


async def _carry_out(chat: Chat, session: str, **selection: object) -> None:
    chat.hint = "Undoing. A command that is running goes first."
    try:
        done = await chat.connection.run(lambda link: changes.undo(link, session, **selection))
    finally:
        chat.hint = ""
    _report(
        chat, done, "There is no undo to take back." if "redo" in selection else "Nothing to undo."
    )


def _report(chat: Chat, found: Json, nothing: str) -> None:
    chat.screen.say("\n".join(undo_lines(found, _plain)) or nothing, "")
    if found["conflicts"]:
        force = f"`outlast undo {chat.info['name']} --force` undoes them over the later work."
        chat.screen.say(f"Files with a conflict stay as they are. {force}", "yellow")
