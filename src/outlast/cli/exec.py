"""`exec`."""

import argparse
import binascii
import sys

from outlast import LIMIT_KEY_CHARS
from outlast.cli import options
from outlast.cli.progress import Progress
from outlast.client.commands import follow_command
from outlast.client.connection import Connection, environment
from outlast.display import inert
from outlast.errors import UsageError
from outlast.system import stdio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from outlast.cli.progress import Json


def define_exec(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--key", type=_key, help="a repeat with this key gets the first outcome")
    parser.add_argument("--timeout", type=options.time_limit, metavar="SECONDS")
    options.add_place(parser)
    options.add_json(parser, "print the output and the exit code as JSON")
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="-- CMD...")


def _key(text: str) -> str:
    if not 0 < len(text) <= LIMIT_KEY_CHARS:
        raise argparse.ArgumentTypeError(f"a key has 1 to {LIMIT_KEY_CHARS} characters")
    return text


def run_exec(args: argparse.Namespace) -> int:
    """Run one command in the sandbox. It survives this client and the host, and runs once.

    Its output and exit code are passed on. A key belongs to the folder that it is used in.

      outlast exec -- pytest -q
      outlast exec --key migrate-0042 -- ./manage.py migrate
    """
    argv = args.argv[1:] if args.argv[:1] == ["--"] else args.argv
    if not argv:
        raise UsageError("There is no command. Give one: outlast exec -- make test")
    stdin = options.piped_input()
    with Connection() as connection:
        session = connection.call(
            "exec.start",
            workspace=options.folder(args.folder),
            argv=argv,
            key=args.key,
            timeout=args.timeout,
            sandbox=args.sandbox,
            stdin=(stdin and binascii.b2a_base64(stdin, newline=False).decode()) or None,
            env=environment(),
        )["id"]
        try:
            return _relay(connection, session, as_json=args.json, must_finish=bool(args.key))
        except KeyboardInterrupt, OSError:  # or its output has nowhere to go, as after `| head`
            connection.call("turn.interrupt", session=session)
            connection.call("turn.halted", session=session)
            raise


def await_outcome(progress: Progress, info: Json, items: Iterable[tuple[str, Json]]) -> int:
    """For `wait`, given the session's feed. A command has no turn, and so no answer."""
    for kind, content in items:
        if kind == "status":
            is_held = content["state"] in ("paused", "suspended")
            if is_held or not progress.attend(content):
                return progress.needs_person(content)
    if code := _relay(progress.connection, info["id"], as_json=progress.as_json):
        progress.say(f"{info['name']} gave exit code {code}.")
    return code


def _relay(
    connection: Connection, session: str, *, as_json: bool, must_finish: bool = False
) -> int:
    """Pass on a command's output and exit code. With `must_finish`, also once nobody reads."""
    progress = Progress(connection, as_json=as_json)
    kept = {"stdout": bytearray(), "stderr": bytearray()}
    for kind, content in follow_command(connection, session):
        if kind == "status":
            if content["state"] == "parked" or not progress.attend(content):
                return progress.needs_person(content)
        elif kind == "result":
            break
        elif as_json:
            kept[kind] += content
        else:
            try:
                stream = getattr(sys, kind).buffer
                stream.write(content)
                stream.flush()
            except BrokenPipeError:
                if not must_finish:
                    raise
                _go_on_unread(progress, kind)
    note = content["detail"]["note"] if "detail" in content else content["text"]
    code = int(content.get("exit_code", content.get("failed", False)))
    if as_json:
        texts = {name: data.decode(errors="replace") for name, data in kept.items()}
        options.print_json({"session": session, "exit_code": code, "note": note, **texts})
    elif note:
        progress.say(inert(note), "yellow")
    return code


def _go_on_unread(progress: Progress, stream: str) -> None:
    """A key's outcome stands for good, so a reader that leaves must not make it an interrupt."""
    stdio.discard(getattr(sys, stream))
    try:
        progress.say("Its output is closed, but a command with a key runs on. Ctrl-C ends it.")
    except BrokenPipeError:
        stdio.discard(sys.stderr)
