"""The entry point. Only the chosen command's module is imported.

A command `name` is `define_name(parser)` and `run_name(args) -> exit code` in its module, whose
docstring for `run_name` is the command's description and examples.
"""

import importlib
import sys

from outlast import __version__
from outlast.errors import OutlastError, UsageError
from outlast.system import stdio

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from typing import NoReturn

GROUPS = {
    "Work": {
        "chat": ("chat", "chat in this folder (the default)"),
        "run": ("run", "do a task, and print the answer"),
        "exec": ("exec", "run one durable, sandboxed command, with no model"),
        "term": ("term", "terminals that outlive their window and the host"),
    },
    "Watch": {
        "ls": ("listing", "list or search sessions"),
        "log": ("log", "print or export a session's history"),
        "attach": ("run", "join a session"),
        "wait": ("run", "wait for a session's turn to end, and print the answer"),
        "web": ("web", "watch, review and steer every session in a browser"),
    },
    "Steer": {
        "send": ("mail", "send a session a message"),
        "mail": ("mail", "read mail from sessions, or see how far yours got"),
        "approve": ("steering", "allow what a session asks for"),
        "deny": ("steering", "refuse what a session asks for"),
        "resolve": ("steering", "say what became of a parked call"),
        "suspend": ("steering", "hold a session after its current step"),
        "resume": ("steering", "let a held, failed or interrupted session go on"),
        "stop": ("steering", "end a session's turn, jobs and terminals"),
        "fork": ("steering", "copy a session's conversation into a new one"),
        "archive": ("steering", "stop a session, and leave it out of `ls`"),
    },
    "Review": {
        "diff": ("changes", "show one session's changes"),
        "undo": ("changes", "take one session's changes back"),
        "commit": ("changes", "commit one session's changes"),
        "merge": ("changes", "bring a worktree session's changes home"),
        "prune": ("changes", "free the space that old versions take"),
    },
    "Set up": {
        "config": ("config", "read and change settings, and store keys"),
        "rules": ("rules", "list and remove remembered approvals"),
        "trust": ("config", "let a project's MCP servers start"),
        "host": ("host", "start, inspect, refresh or stop the background host"),
        "doctor": ("doctor", "check what works on this machine"),
        "demo": ("demo", "see a task survive a kill; needs no key"),
        "mcp": ("bridges", "serve Outlast's tools to another agent"),
        "acp": ("bridges", "serve Outlast's agent to an editor"),
        "completion": ("completion", "print a completion script for bash, zsh or fish"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
_NESTING = ("exec", "term", "config", "rules", "completion")  # these take a further command

_EXAMPLES = """\
Examples:
  outlast "how does the parser work?"
  outlast run "fix the failing test"
  git diff | outlast run "review this" --sandbox read-only
  outlast run --detach --name docs "update the manual" && outlast wait docs
  outlast diff docs && outlast commit docs -m "Update the manual"

`outlast COMMAND --help` says more. Exit codes: 0 done, 1 failed, 2 usage,
3 needs a person, 130 interrupted."""


def main() -> NoReturn:
    stdio.prepare()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    complaint = ""
    try:
        try:
            code = _dispatch(sys.argv[1:])
        finally:  # argparse exits by itself after its help
            sys.stdout.flush()
    except OutlastError as error:
        from outlast.display import inert

        code, complaint = error.exit_code, f"outlast: {inert(str(error))}\n"
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:  # as in `outlast log S | head`
        code = 1
    except OSError as error:
        import errno

        unwritable = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)
        if error.filename or error.errno not in unwritable:
            raise
        code, complaint = 1, f"outlast: Cannot write the output: {error.strerror}.\n"
    for stream, text in ((sys.stdout, ""), (sys.stderr, complaint)):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            stdio.discard(stream)  # or Python tries again as it exits, and reports that
    sys.exit(code)


def parser_for(name: str) -> argparse.ArgumentParser:
    import argparse

    module = importlib.import_module(f"outlast.cli.{COMMANDS[name][0]}")
    run = getattr(module, f"run_{name}")
    parser = argparse.ArgumentParser(
        prog=f"outlast {name}",
        description=(run.__doc__ or COMMANDS[name][1]).strip(),
        # Given a width, argparse does not import shutil to find one.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=80),
        allow_abbrev=False,
    )
    getattr(module, f"define_{name}")(parser)
    parser.set_defaults(run_command=run)
    return parser


def _dispatch(words: list[str]) -> int:
    first = words[0] if words else ""
    if first in ("-h", "--help", "help"):
        if words[1:2] and words[1] in COMMANDS:
            parser_for(words[1]).print_help()
        else:
            print(_overview())
        return 0
    if first in ("-V", "--version"):
        print(f"outlast {__version__}")
        return 0
    if not first or first.startswith("-") or " " in first:  # a mistyped command has no space
        words = ["chat", *words]
    elif first not in COMMANDS:
        import difflib

        close = difflib.get_close_matches(first, COMMANDS, n=1)
        hint = f"Did you mean `outlast {close[0]}`?" if close else 'A task is `outlast run "TASK"`.'
        raise UsageError(f"There is no command {first[:60]!r}. {hint} See `outlast --help`.")
    parser = parser_for(words[0])
    args, left = parser.parse_known_args(words[1:])
    if left:  # argparse leaves over the words that follow an option, as in `send S --wait TEXT`
        parse = parser.parse_args if words[0] in _NESTING else parser.parse_intermixed_args
        args = parse(words[1:])
    return int(args.run_command(args))


def _overview() -> str:
    lines = ["usage: outlast [COMMAND] ...", "", "Coding agents that survive any kill."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<11}{text}" for name, (_, text) in group.items())]
    return "\n".join([*lines, "", _EXAMPLES])
