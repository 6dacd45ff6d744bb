"""`chat`, which is also `outlast` with no command."""

import argparse
import contextlib
import os
import sys
import threading

from outlast.cli import options
from outlast.client.connection import Connection, environment
from outlast.client.credentials import call_with_keys
from outlast.errors import OutlastError, UsageError
from outlast.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]


def define_chat(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("message", nargs="*", metavar="MESSAGE", help="send this first")
    options.add_opening(parser, can_pick=True)


def run_chat(args: argparse.Namespace) -> int:
    """Chat with an agent in this folder. /help in the chat lists its commands and keys.

    Closing the terminal leaves the session running.

      outlast
      outlast -c
      outlast -r
      outlast chat --sandbox read-only "how does the parser work?"
    """
    _require_terminal()
    home, env, opening = Home(), environment(), options.opening(args)
    if not os.path.isdir(folder := os.path.realpath(str(opening["workspace"]))):
        raise UsageError(f"{folder} is not a folder.")
    if args.resume == "" and args.message:
        raise UsageError("Name the session after -r, or leave the message out and pick one.")
    session = None
    if args.latest or args.resume:
        with Connection(home) as connection:
            session = call_with_keys(connection, "session.start", attended=True, **opening)[
                "session"
            ]
    else:
        # The host starts on another core while this process loads what it draws with.
        threading.Thread(target=_start_host, args=(home,), daemon=True).start()
        from outlast.chat.setup import ensure_model

        env = ensure_model(home, args.model, env)
    choices = opening | {"workspace": folder, "latest": False, "session": None}
    first = "/sessions" if args.resume == "" else " ".join(args.message)
    return _chat(home, env, choices, session, first)


def attach(session: str) -> int:
    """Joins a session as it is: one that is held stays held."""
    _require_terminal()
    with Connection() as connection:
        info = connection.call("sessions.info", session=session)
    choices = {"workspace": info["origin"] or info["workspace"]}
    return _chat(connection.home, environment(), choices, info, "")


def _chat(home: Home, env: dict[str, str], choices: Json, session: Json | None, first: str) -> int:
    import asyncio

    from outlast.chat.app import Chat

    with contextlib.suppress(EOFError):  # the terminal has gone, which cancels nothing
        asyncio.run(Chat(home, env, choices).run(session, first))
    return 0


def _require_terminal() -> None:
    attached = sys.stdin.isatty() and sys.stdout.isatty()
    if not attached or os.environ.get("TERM") == "dumb":
        raise UsageError(
            'The chat needs a terminal. In a script or a pipe, use `outlast run "TASK"`. '
            "`outlast --help` lists the other commands."
        )


def _start_host(home: Home) -> None:
    with contextlib.suppress(OutlastError), Connection(home) as connection:
        connection.call("host.start")  # the chat asks again, and shows what went wrong
