"""`diff`, `undo`, `commit`, `merge` and `prune`."""

import argparse
import os
import sys

from outlast.cli.change_lines import (
    doubt_lines,
    megabytes,
    reason_lines,
    stat_lines,
    text_lines,
    undo_lines,
)
from outlast.cli.colour import Painter
from outlast.cli.options import add_json, add_session, print_json
from outlast.client import changes
from outlast.client.connection import Connection
from outlast.display import counted, inert, literal
from outlast.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.client.connection import Json

NEEDS_A_PERSON = 3


def define_diff(parser: argparse.ArgumentParser) -> None:
    _add_selection(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--stat", action="store_true", help="count the changed lines of each file")
    form.add_argument("--patch", action="store_true", help="exact, for `git apply` (if piped)")
    parser.add_argument("--since", type=int, metavar="STEP", help="only changes after this step")
    add_json(parser)


def run_diff(args: argparse.Namespace) -> int:
    """Show what one session changed, its commands and delegates included, and nobody else's work.

    outlast diff docs --stat
    outlast diff docs > docs.patch
    """
    exact = args.patch or not (sys.stdout.isatty() or args.json)
    form = "stat" if args.stat else "patch" if exact else "diff"
    with Connection() as connection:
        paths = _in_workspace(connection, args.session, args.paths)
        found = changes.diff(
            connection, args.session, form=form, paths=paths, after_step=args.since
        )
    if args.json:
        print_json(found)
        return 0
    paint = Painter(sys.stdout)
    if form == "stat":
        sys.stdout.writelines(f"{line}\n" for line in stat_lines(found["files"], paint))
    elif form == "patch" and not sys.stdout.isatty():
        sys.stdout.buffer.write(changes.patch_of(found))
    else:
        text = "".join(entry["diff"] for entry in found["files"])
        text = text or changes.patch_of(found).decode(errors="replace")
        sys.stdout.writelines(paint.diff_line(line) + "\n" for line in text_lines(text))
    sys.stdout.flush()
    for entry in found["files"]:
        if entry["entangled"]:
            _say(f"{entry['path']}: builds on others' changes to the same lines, which show too.")
        if entry["by_job"]:
            _say(f"{entry['path']}: changed while a job ran, so perhaps by you.")
        if entry["uncovered"]:
            _say(f"{entry['path']}: {entry['status']}, with no copy kept ({entry['uncovered']}).")
    if not found["files"]:
        _say("The session changed nothing there." if args.paths else "No changes.")
    if args.stat and found["uncovered"]:
        _say("Not covered by diff and undo:", *reason_lines(found["uncovered"]))
    return 0


def define_undo(parser: argparse.ArgumentParser) -> None:
    _add_selection(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--to", type=int, metavar="STEP", help="keep the changes up to this step")
    which.add_argument("--redo", action="store_true", help="take back the last undo")
    parser.add_argument(
        "--keep", action="append", default=[], metavar="PATH", help="leave this alone"
    )
    parser.add_argument("--force", action="store_true", help="undo over later work on those lines")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would change")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_json(parser)


def run_undo(args: argparse.Namespace) -> int:
    """Take back one session's changes, and keep everybody else's.

    It asks first about files that changed during a command, since you may have
    saved them meanwhile. A file with a conflict stays as it is (exit code 1).

      outlast undo docs
      outlast undo docs --to 12 src/
      outlast undo docs --redo
    """
    with Connection() as connection:
        options = {
            "paths": _in_workspace(connection, args.session, args.paths),
            "keep": _in_workspace(connection, args.session, args.keep),
            "after_step": args.to,
            "redo": args.redo,
            "force": args.force,
        }
        found = changes.preview_undo(connection, args.session, **options)
        _say_if_elsewhere(connection, args.session)
        doubtful = [entry for entry in found["files"] if entry["during"]]
        if doubtful and not (args.yes or args.dry_run):
            _say(*doubt_lines(doubtful))
            if (agreed := _confirm("Undo them too? (--keep PATH leaves one out)")) is not True:
                return NEEDS_A_PERSON if agreed is None else 1
        if found["files"] and not args.dry_run:
            if found["holder"]:
                _say_waiting(found["holder"])
            through = None if args.yes else found["through"]
            found = changes.undo(connection, args.session, through=through, **options)
    if args.json:
        print_json(found)
    else:
        _print_undoing(found, args)
    return 1 if found["conflicts"] or found["uncovered"] else 0


def _print_undoing(found: Json, args: argparse.Namespace) -> None:
    lines = undo_lines(found, Painter(sys.stdout), args.dry_run)
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()
    if found["conflicts"]:
        _say("Files with a conflict stay as they are. --force undoes them over the later work.")
    elif not found["files"] and not found["uncovered"]:
        _say("There is no undo to take back." if args.redo else "Nothing to undo.")
    if not (args.redo or args.dry_run) and (found["files"] or found["can_redo"]):
        _say(f"`outlast undo {args.session} --redo` takes the last undo back.")


def define_commit(parser: argparse.ArgumentParser) -> None:
    _add_selection(parser)
    parser.add_argument("-m", "--message", action="append", required=True, metavar="TEXT")
    parser.add_argument("--jobs", action="store_true", help="include changes made while jobs ran")
    add_json(parser)


def run_commit(args: argparse.Namespace) -> int:
    """Commit one session's changes and no others, even within a file that several edited.

    Your own git does it, with your identity, hooks and signing. What you have
    staged stays staged.

      outlast commit docs -m "Update the manual"
    """
    with Connection() as connection:
        paths = _in_workspace(connection, args.session, args.paths)
        message = "\n\n".join(args.message)
        done = changes.commit(
            connection, args.session, message, paths=paths, jobs=args.jobs, on_wait=_say_waiting
        )
    if args.json:
        print_json(done)
    elif done["commit"]:
        print(inert(done["output"]) or done["commit"], flush=True)
    if done["left_out"]:
        _say("Left out:", *reason_lines(done["left_out"]))
    if not done["commit"]:
        _say("Nothing to commit: the session has no changes that HEAD lacks.")
    return 0 if done["commit"] else 1


def define_merge(parser: argparse.ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("-m", "--message", metavar="TEXT", help="default: the session's task")
    add_json(parser)


def run_merge(args: argparse.Namespace) -> int:
    """Commit what is left in a session's worktree, and merge its branch where it started.

    If they conflict, nothing is merged.

      outlast run --worktree --name parser "rewrite the parser" && outlast merge parser
    """
    with Connection() as connection:
        done = changes.merge(connection, args.session, args.message, on_wait=_say_waiting)
    if args.json:
        print_json(done)
    elif done["commit"]:
        files = counted(len(done["files"]), "file")
        print(literal(f"Merged {done['branch']} into {done['into']}: {files} changed."), flush=True)
        _say(f"When you no longer need it: git worktree remove {done['worktree']}")
    else:
        print(literal(f"{done['into']} already has all of it."))
    return 0


def define_prune(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--days", type=float, default=30, help="keep this much (default 30)")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_json(parser)


def run_prune(args: argparse.Namespace) -> int:
    """Forget old versions of files. Those changes can then no longer be shown or undone.

    Your files, the conversations and the changes of sessions at work are kept.

      outlast prune --days 7
    """
    if not 0 <= args.days < float("inf"):
        raise UsageError("--days is a number of days, 0 or more.")
    with Connection() as connection:
        found = changes.prune(connection, days=args.days)
        for entry in () if args.json else found:
            going = "all of it" if entry["gone"] else counted(entry["revisions"], "change")
            print(f"{megabytes(entry['size_bytes']):>9}  {entry['workspace']}: {going} to forget")
        if not args.dry_run:
            losing = any(entry["revisions"] for entry in found)
            if losing and not args.yes and (agreed := _confirm("Forget them?")) is not True:
                return NEEDS_A_PERSON if agreed is None else 1
            found = changes.prune(connection, days=args.days, apply=True)
    if args.json:
        print_json(found)
    elif not args.dry_run:
        print(f"Freed {megabytes(sum(entry['freed_bytes'] for entry in found))}.")
    return 0


def _add_selection(parser: argparse.ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument(
        "paths", nargs="*", default=[], metavar="PATH", help="only these files and folders"
    )
    # Otherwise argparse refuses a path that comes after an option.
    parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]


def _in_workspace(connection: Connection, session: str, paths: list[str]) -> list[str]:
    """Paths count from the current folder if it or they are in the workspace; else from its top."""
    if not paths:
        return []
    from outlast.system import disk

    root = connection.call("sessions.info", session=session)["workspace"]
    start = os.getcwd() if any(disk.contains(root, path) for path in (".", *paths)) else root
    return changes.relative_paths(paths, root, start)


def _say_if_elsewhere(connection: Connection, session: str) -> None:
    from outlast.system import disk

    root = connection.call("sessions.info", session=session)["workspace"]
    if not disk.contains(root, "."):
        _say(f"In {root}:")


def _confirm(question: str) -> bool | None:
    """None if there is nobody to ask."""
    sys.stdout.flush()
    if sys.stdin is not None and sys.stdin.isatty():
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if answer := sys.stdin.readline():  # on Windows, NUL too passes for a terminal
            return answer.strip().lower() in ("y", "yes")
    _say("Nothing was changed: there is no terminal to ask on. Pass --yes to go ahead.")
    return None


def _say_waiting(holder: str) -> None:
    _say(f"Waiting for the lease, held by {holder}.")


def _say(*lines: str) -> None:
    print(literal("\n".join(lines)), file=sys.stderr)
