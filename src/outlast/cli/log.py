"""`log`."""

import argparse
import json
import re
import sys

from outlast.cli import options
from outlast.cli.colour import Painter
from outlast.cli.transcript import Transcript
from outlast.client.connection import Connection
from outlast.display import inert, remark_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    Json = dict[str, Any]


def define_log(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", "--jsonl", action="store_true", help="every event, as JSON Lines")
    form.add_argument("--markdown", action="store_true", help="the conversation, as Markdown")
    form.add_argument("--full", action="store_true", help="with whole arguments and results")


def run_log(args: argparse.Namespace) -> int:
    """Print a session's whole history, compacted parts included. It resumes nothing.

    outlast log docs --full | less -R
    outlast log docs --markdown > session.md
    """
    with Connection() as connection:
        info = connection.call("sessions.info", session=args.session)
        events = connection.history(info["id"])
        lines: Iterable[str]
        if args.json:
            lines = map(json.dumps, events)
        elif args.markdown:
            lines = (inert(part) + "\n" for part in _markdown(info, events))
        else:
            transcript = Transcript(Painter(sys.stdout), full=args.full, steps=True)
            lines = (line for event in events for line in transcript.lines(event))
        sys.stdout.writelines(line + "\n" for line in lines)
    return 0


def _markdown(info: Json, events: Iterable[Json]) -> Iterator[str]:
    yield f"# {info['name']}"
    for event in events:
        if event["type"] == "queued" and event["sender"] == "user":
            yield f"## User\n\n{event['text']}"
        elif event["type"] == "queued":
            sender = f"Mail from {event['from_name']}" if event["sender"] == "peer" else "Notice"
            yield f"## {sender}\n\n{_fenced(event['text'])}"
        elif event["type"] == "replied":
            yield f"## Step {event['step']}"
            for block in event["blocks"]:
                if block["type"] == "text":
                    yield block["text"]
                elif block["type"] == "call":
                    yield _fenced(f"{block['name']} {block['arguments']}")
        elif event["type"] == "result":
            diff = event.get("diff")
            yield _fenced(diff, "diff") if diff else _fenced(event["text"])
        elif remark := remark_on(event):
            yield _fenced(remark[1])


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", inert(text)))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
