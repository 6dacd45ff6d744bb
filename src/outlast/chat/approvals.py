"""A session's approvals and parked calls, as questions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from outlast.chat.questions import Option, Question
from outlast.client.threads import AsyncConnection

Json = dict[str, Any]

_TITLES = {
    "command": "Run this command?",
    "path": "Allow access to this path?",
    "domain": "Allow connections to this domain?",
    "server": "Let this MCP server start?",
}
_ALWAYS_REMEMBERED = ("domain", "server")


def questions_of(
    connection: AsyncConnection, info: Json, asker_of: Callable[[str], str]
) -> Iterator[Question]:
    """`asker_of` gives a session's name, or nothing for the one in the chat."""
    for asked in info["approvals"]:
        asker = asker_of(asked["session"])
        decide = functools.partial(
            connection.call, "call.decide", session=asked["session"], approval=asked["id"]
        )
        allow, deny = (functools.partial(decide, allow=verdict) for verdict in (True, False))
        always = functools.partial(allow, remember=True)
        if asked["kind"] in _ALWAYS_REMEMBERED:
            options = [Option("yes", "and remember it for this project", always)]
        else:
            options = [
                Option("yes", "this once", allow),
                Option("always", "and do not ask again in this project", always),
            ]
        options.append(Option("no", "the model is told, and goes on", deny))
        title = _TITLES.get(asked["kind"], f"Allow this {asked['kind']}?")
        action = asked.get("action") and f"For: {asked['action']}"
        reason = "\n".join(filter(None, (action, asked.get("reason"))))
        yield Question(str(asked["seq"]), title, asked["subject"], reason, options, asker=asker)
    for parked in info["parked"]:
        asker = asker_of(parked["session"])
        resolve = functools.partial(
            connection.call, "call.resolve", session=parked["session"], call=parked["call"]
        )
        options = [
            Option(choice, meaning, functools.partial(resolve, choice=choice))
            for choice, meaning in (
                ("skip", "go on without it"),
                ("done", "it took effect"),
                ("retry", "run it again"),
            )
        ]
        title = f"Nobody can tell whether this {parked['tool']} call took effect."
        # The session's own evidence is in the scrollback, just above.
        evidence = asker and parked["evidence"]
        yield Question(str(parked["seq"]), title, "", evidence, options, asker=asker)
