"""Options and input that several commands share."""

import argparse
import json
import os
import stat
import sys

from outlast.errors import UsageError

LIMIT_STDIN_BYTES = 8 * 1024 * 1024


def add_session(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", metavar="S", help="a session's name, or the start of its id")


def add_json(parser: argparse.ArgumentParser, what: str = "print JSON") -> None:
    parser.add_argument("--json", action="store_true", help=what)


def add_place(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-C", dest="folder", metavar="DIR", default=".", help="work in this folder")
    add_sandbox(parser)


def add_sandbox(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sandbox", choices=("read-only", "workspace-write", "off"))


def add_model_and_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", metavar="PROVIDER:NAME")
    parser.add_argument(
        "--max-steps", type=_steps, metavar="N", help="pause after N more replies (0: no limit)"
    )
    parser.add_argument(
        "--max-cost", type=_dollars, metavar="USD", help="pause after USD more (0: no limit)"
    )


def add_opening(parser: argparse.ArgumentParser, *, can_pick: bool = False) -> None:
    """What `run` and the chat take to start or continue a session."""
    add_model_and_limits(parser)
    add_place(parser)
    parser.add_argument("--name", help="name the new session")
    parser.add_argument("--worktree", action="store_true", help="work in a git worktree of its own")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "-c", "--continue", dest="latest", action="store_true", help="this folder's last session"
    )
    resume = earlier.add_argument("-r", "--resume", metavar="S", help="continue this session")
    if can_pick:
        resume.nargs, resume.const, resume.help = "?", "", "continue this session, or pick one"


def choices(args: argparse.Namespace) -> dict[str, object]:
    return {name: vars(args).get(name) for name in ("model", "sandbox", "max_steps", "max_cost")}


def opening(args: argparse.Namespace) -> dict[str, object]:
    """The parameters of `session.start` for the options of `add_opening`."""
    return choices(args) | {
        "workspace": folder(args.folder),
        "name": args.name,
        "worktree": args.worktree,
        "latest": args.latest,
        "session": args.resume,
    }


def folder(path: str) -> str:
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:
        raise UsageError("The current folder was deleted. Change to another.") from None


def piped_input(*, insist: bool = False) -> bytes | None:
    """Standard input, if it is a pipe or a file."""
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (insist or stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return None
    import threading

    note = "Reading standard input to its end. If there is none, redirect it from /dev/null.\n"
    reminder = threading.Timer(3, sys.stderr.write, [note])
    reminder.start()
    try:
        data = sys.stdin.buffer.read(LIMIT_STDIN_BYTES + 1)
    finally:
        reminder.cancel()
    if len(data) > LIMIT_STDIN_BYTES:
        raise UsageError(
            f"Standard input is over {LIMIT_STDIN_BYTES >> 20} MB. Save it, and name the file."
        )
    return data


def text_with_input(words: list[str]) -> str:
    """The words and what is piped in. A lone `-` reads standard input whatever it is."""
    from outlast.config.text import decode

    piped = piped_input(insist=words == ["-"])
    typed = "" if words == ["-"] else " ".join(words)
    return f"{typed}\n\n{decode(piped or b'', 'replace')}".strip()


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 90")
    return float(text)


def time_limit(text: str) -> float:
    if not (limit_s := seconds(text)):
        raise argparse.ArgumentTypeError("it must be above 0. For no limit, leave it out")
    return limit_s


def step(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a step. `outlast log` numbers them from 1"
        )
    return int(text)


def _steps(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of steps")
    return int(text)


def _dollars(text: str) -> float:
    digits = text.removeprefix("$")
    if not digits.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount of dollars, such as 2.50")
    return float(digits)
