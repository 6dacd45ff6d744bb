"""Skills as commands, the two that are built in, `/skills` and `/mcp`."""

from typing import TYPE_CHECKING

from outlast.chat import attachments, rows
from outlast.display import literal

if TYPE_CHECKING:
    from outlast.chat.app import Chat

_BUILT_IN = {
    "init": """\
Write AGENTS.md at the root of this project, for a coding agent that is new to it. If there is \
one, or a CLAUDE.md, improve that and keep what is still true.
Read the README, the build files, the CI and some code first. Give the commands that build, lint \
and test, and one that runs a single test; how the parts fit together; and the conventions and \
traps that no single file shows. Check each command that you can. Leave out general advice and \
lists of files. It is read in every session, so stay under 100 lines.""",
    "review": """\
Review what the user names after the command. If they name nothing, review the uncommitted \
changes, untracked files included; if there are none, this branch against the default branch. \
Change nothing.
Read the code around each change. Report bugs, security faults, lost behaviour and missing tests, \
the worst first, each with its file and line, the input that shows it, and the fix. Leave out \
matters of taste. If you find nothing, say so.""",
}
_STANDINGS = {
    "new": "not yet trusted: your next message asks",
    "refused": "refused: `outlast trust` asks again",
}


async def call_skill(name: str, chat: Chat, arguments: str) -> None:
    """A skill of the user's takes the place of a built-in one."""
    source, text = "Outlast", _BUILT_IN.get(name, "")
    if name in chat.skills:
        found = await chat.connection.call(
            "extensions.skill",
            folder=chat.conversation.folder,
            env=chat.env,
            name=name,
            arguments=chat.draft.unfolded(arguments),
        )
        source, text = found["path"], found["text"]
    instructions = attachments.block(attachments.INSTRUCTIONS + source, text)
    await chat.send(f"/{name} {arguments}", instructions)


async def skills(chat: Chat, _: str) -> None:
    await chat.find_skills()
    if not chat.skills:
        chat.screen.say("There are no skills here. Each is a SKILL.md in .agents/skills/NAME.")
    for name, skill in chat.skills.items():
        _entry(chat, f"/{name} {skill['hint']}", "", skill["description"])


async def servers(chat: Chat, _: str) -> None:
    found = await chat.connection.call("extensions.servers", folder=chat.conversation.folder)
    if not (found["servers"] or found["problems"]):
        chat.screen.say("There are no MCP servers here. They are read from .mcp.json.")
    for server in found["servers"]:
        standing = _STANDINGS.get(server["standing"], server["standing"])
        _entry(chat, server["name"], standing, literal(server["does"]))
    for problem in found["problems"]:
        chat.screen.say(problem, "yellow")


def _entry(chat: Chat, name: str, note: str, text: str) -> None:
    width = chat.screen.width
    title = rows.styled(("cyan", name), ("dim", f"  {note}"), width=width)
    chat.screen.print([[], *title, *rows.wrapped(text, "", width, "  ")])
