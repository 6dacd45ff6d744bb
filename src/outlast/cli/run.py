"""`run`, `wait` and `attach`: follow a turn to its end."""

import argparse
import os
import sys

from outlast.cli import options
from outlast.cli.progress import Progress
from outlast.client.connection import Connection
from outlast.client.credentials import call_with_keys
from outlast.client.turns import follow_turn
from outlast.display import inert
from outlast.errors import TimedOut, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def define_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="*", metavar="TASK", help="joined by what is piped in")
    options.add_opening(parser)
    parser.add_argument("--image", action="append", default=[], metavar="FILE")
    parser.add_argument("--detach", action="store_true", help="print the session's id, and return")
    options.add_json(parser, "print the events as JSON Lines")


def run_run(args: argparse.Namespace) -> int:
    """Do a task. The answer goes to stdout and progress to stderr.

    Ctrl-C interrupts the turn. Closing the terminal leaves it running.

      outlast run "fix the failing test"
      pytest 2>&1 | outlast run "why does this fail?" --sandbox read-only
      outlast run -c "now add a test for it"
    """
    task = options.text_with_input(args.task)
    if not task and not (args.latest or args.resume):
        raise UsageError('There is no task. Give one: outlast run "fix the failing test"')
    attended = not args.detach and options.can_ask()
    params = options.opening(args) | {"task": task, "attended": attended, "retry": not task}
    if args.image:
        from outlast.images import read_image

        params["images"] = [read_image(path) for path in args.image]
    request_id = os.urandom(12).hex()
    with Connection() as connection:
        progress = Progress(connection, as_json=args.json)

        def start() -> Any:
            return call_with_keys(connection, "session.start", request_id=request_id, **params)

        try:
            return _report(progress, start(), args)
        except KeyboardInterrupt:
            started = start()  # the same request: it may have been accepted unseen
            session = started["session"]
            connection.call("turn.interrupt", session=session["id"])
            connection.call("turn.halted", session=session["id"])
            if args.json:
                progress.print_rest(started)
            print(f"\nInterrupted. `outlast run -r {session['name']}` goes on.", file=sys.stderr)
            return 130


def _report(progress: Progress, started: dict[str, Any], args: argparse.Namespace) -> int:
    from outlast.sandbox.notices import notice

    info, paint = started["session"], progress.paint
    confinement = "" if info["sandbox"] == "off" else f" · {info['sandbox']} ({info['backend']})"
    print(paint("dim", inert(f"{info['name']} · {info['model']}{confinement}")), file=sys.stderr)
    if warning := notice(info["backend"]):
        print(paint("yellow", warning), file=sys.stderr)
    if args.detach:
        options.print_json(info) if args.json else print(info["id"])
        return 0
    return progress.follow_message(started)


def define_wait(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument(
        "--timeout", type=options.seconds, metavar="SECONDS", help="then exit with 1"
    )
    options.add_json(parser, "print the events as JSON Lines")


def run_wait(args: argparse.Namespace) -> int:
    """Wait for a session's turn to end, and print its answer. Ctrl-C only stops the waiting.

    For an `exec`, it passes on the command's output and exit code.

      outlast run --detach --name docs "update the manual" && outlast wait docs
    """
    return _follow(args, from_start=False, timeout_s=args.timeout)


def define_attach(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    options.add_json(parser, "print the events as JSON Lines")


def run_attach(args: argparse.Namespace) -> int:
    """Join a session in the chat. With no terminal: print its history, and follow its turn.

    outlast attach docs
    """
    if not args.json and sys.stdin.isatty() and sys.stdout.isatty():
        from outlast.cli.chat import attach

        return attach(args.session)
    return _follow(args, from_start=True, timeout_s=None)


def _follow(args: argparse.Namespace, *, from_start: bool, timeout_s: float | None) -> int:
    with Connection() as connection:
        info = connection.call("sessions.info", session=args.session)
        after = 0 if from_start else info["seq"]
        items = follow_turn(
            connection, info["id"], after=after, since=info["seq"], timeout_s=timeout_s
        )
        progress = Progress(connection, as_json=args.json)
        try:
            if info["role"] == "exec":
                from outlast.cli.exec import await_outcome

                return await_outcome(progress, info, items)
            return progress.follow(items)
        except TimeoutError:
            raise TimedOut(f"{info['name']} is still at work after {timeout_s:g} s.") from None
