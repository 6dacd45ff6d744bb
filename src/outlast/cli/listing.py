"""`ls`."""

import argparse
import os
import sys
import time

from outlast.cli import options
from outlast.cli.colour import Painter
from outlast.client.connection import Connection
from outlast.display import age, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Json = dict[str, Any]

_STYLES = {
    "working": "green",
    "waiting": "yellow",
    "parked": "red",
    "failed": "red",
    "paused": "yellow",
}


def define_ls(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-a", "--all", action="store_true", help="with archived sessions and execs")
    parser.add_argument("-s", "--search", metavar="TEXT", help="those whose history holds the text")
    options.add_json(parser)


def run_ls(args: argparse.Namespace) -> int:
    """List sessions by folder, children under their parents. It resumes nothing.

    outlast ls
    outlast ls --search "rate limit"
    """
    with Connection() as connection:
        if not any(map(os.path.exists, (connection.home.journal, connection.home.journal_mark))):
            sessions = []
        elif args.search:
            found = connection.call("sessions.search", text=args.search)
            sessions = [each["session"] | {"excerpt": each["excerpt"]} for each in found]
        else:
            sessions = connection.call("sessions.list", all=args.all)
    if args.json:
        options.print_json(sessions)
    elif sessions:
        print("\n".join(_table(sessions, Painter(sys.stdout))))
    else:
        print("No sessions match." if args.search else 'No sessions yet. Try: outlast run "TASK"')
    return 0


def _table(sessions: list[Json], paint: Painter) -> Iterator[str]:
    known = {info["id"] for info in sessions}
    folders: dict[str, list[Json]] = {}
    children: dict[str, list[Json]] = {}
    for info in sorted(sessions, key=lambda info: info["updated"]):
        if info["parent"] in known:
            children.setdefault(info["parent"], []).append(info)
        else:
            folders.setdefault(info["origin"] or info["workspace"], []).append(info)

    def family(info: Json, depth: int) -> Iterator[tuple[str, Json]]:
        yield "  " * depth + ("└ " if depth > 1 else "") + info["name"], info
        for child in children.get(info["id"], ()):
            yield from family(child, depth + 1)

    groups = {
        folder: [row for info in infos for row in family(info, 1)]
        for folder, infos in folders.items()
    }
    width = max(len(name) for rows in groups.values() for name, _ in rows)
    columns = os.get_terminal_size().columns if sys.stdout.isatty() else 160
    room, now = max(columns - width - 42, 20), time.time()
    yield paint("dim", f"{'  NAME':<{width}}  ID      STATE       STEPS    COST  AGE  TASK")
    for folder, rows in groups.items():
        yield paint("bold", one_line(folder, 300))
        for name, info in rows:
            state = info["state"]
            if state == "idle" and info["outcome"] in ("failed", "interrupted"):
                state = info["outcome"]
            cost = "" if info["cost_usd"] is None else f"${info['cost_usd']:.2f}"
            yield (
                f"{name:<{width}}  {info['id'][:6]}  {paint(_STYLES.get(state), f'{state:<11}')} "
                f"{info['steps']:>5} {cost:>7} {age(now - info['updated']):>4}  "
                f"{one_line(info['task'] or info['last_action'], room)}"
            )
            for note in _notes(info, state):
                yield paint("dim", f"{'':<{width}}  {one_line(note, max(columns - width - 2, 40))}")


def _notes(info: Json, state: str) -> Iterator[str]:
    if "excerpt" in info:
        yield info["excerpt"]
    if info["detail"]:
        yield f"{state} {info['detail']}" if info["detail"].startswith("for ") else info["detail"]
    elif state == "working" and info["last_action"]:
        yield info["last_action"]
    elif state == "failed":
        yield info["answer"]
    if info["unread"]:
        yield f"wrote to you (`outlast mail`): {info['unread'][-1]['text']}"
    if info["queued"] and state not in ("working", "idle"):
        yield f"{info['queued']} queued"
    if info["changed_files"] and state in ("working", "waiting"):
        yield "changed " + ", ".join(info["changed_files"])
    for started in info["running"]:
        if started["kind"] != "delegate":
            yield f"{started['kind']} {started['id']}: {started['label']}"
