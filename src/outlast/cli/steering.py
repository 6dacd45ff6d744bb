"""The commands that tell one session something."""

import argparse
import sys

from outlast.cli import options
from outlast.client.connection import Connection
from outlast.client.credentials import call_with_keys
from outlast.client.turns import offer_keys
from outlast.display import inert, literal
from outlast.errors import Conflict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _plain(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    options.add_json(parser, "print the session's state as JSON")


def _report(args: argparse.Namespace, info: dict[str, Any], text: str = "") -> int:
    if args.json:
        options.print_json(info)
    else:
        detail = f" ({inert(info['detail'])})" if info["detail"] else ""
        print(text or f"{info['name']} is {info['state']}{detail}.")
    return 0


def define_deny(parser: argparse.ArgumentParser) -> None:
    _plain(parser)
    parser.add_argument("approval", nargs="?", metavar="ID", help="needed if several are pending")
    parser.add_argument("--note", default="", help="words for the model")


def define_approve(parser: argparse.ArgumentParser) -> None:
    define_deny(parser)
    parser.add_argument(
        "--remember", "--always", action="store_true", help="do not ask again in this project"
    )


def run_approve(args: argparse.Namespace) -> int:
    """Allow the command, path or domain that a session is asking for.

    outlast approve docs --remember
    """
    return _decide(args, allow=True, remember=args.remember)


def run_deny(args: argparse.Namespace) -> int:
    """Refuse what a session is asking for. The model is told, and goes on.

    outlast deny docs --note "use the copy in vendor/"
    """
    return _decide(args, allow=False, remember=False)


def _decide(args: argparse.Namespace, *, allow: bool, remember: bool) -> int:
    with Connection() as connection:
        offer_keys(connection, args.session)
        answer = connection.call(
            "call.decide",
            session=args.session,
            approval=args.approval,
            allow=allow,
            remember=remember,
            note=args.note,
        )
    asked = answer["asked"]
    text = f"{'Allowed' if allow else 'Denied'} {asked['kind']} {literal(asked['subject'])}"
    return _report(args, answer["session"], text)


def define_resolve(parser: argparse.ArgumentParser) -> None:
    _plain(parser)
    choice = parser.add_mutually_exclusive_group(required=True)
    for name, text in (
        ("retry", "run it again"),
        ("done", "it took effect"),
        ("skip", "go on without it"),
    ):
        choice.add_argument(f"--{name}", dest="choice", action="store_const", const=name, help=text)
    parser.add_argument("--note", default="", help="words for the model")


def run_resolve(args: argparse.Namespace) -> int:
    """Say what became of a call whose outcome was lost. `outlast log S` shows the evidence.

    outlast resolve deploy --done --note "the release is live"
    """
    with Connection() as connection:
        connection.call("call.resolve", session=args.session, choice=args.choice, note=args.note)
        return _report(args, offer_keys(connection, args.session))


define_suspend = define_archive = _plain


def run_suspend(args: argparse.Namespace) -> int:
    """Hold a session. This returns once the calls in flight have finished.

    Its jobs, terminals and delegates carry on, and its mail queues.

      outlast suspend docs && git rebase main && outlast resume docs
    """
    with Connection() as connection:
        session = connection.call("sessions.info", session=args.session)["id"]
        connection.call("turn.suspend", session=session)
        info = connection.call("sessions.info", session=session)
        if info["state"] == "suspended" and info["detail"]:
            note = f"{info['name']} is {inert(info['detail'])}. Ctrl-C only stops the waiting."
            print(note, file=sys.stderr, flush=True)
        info = connection.call("turn.halted", session=session)
    if info["state"] in ("working", "waiting", "idle"):
        raise Conflict(f"{info['name']} is {info['state']}: it was resumed meanwhile.")
    return _report(args, info)


def define_stop(parser: argparse.ArgumentParser) -> None:
    _plain(parser)
    parser.add_argument("-f", "--force", action="store_true", help="kill at once, without asking")


def run_stop(args: argparse.Namespace) -> int:
    """End a session's turn and every process that it owns. `outlast resume` brings it back.

    outlast stop docs
    """
    return _hold(args, "turn.stop", force=args.force)


def run_archive(args: argparse.Namespace) -> int:
    """Stop a session, free its name, and leave it out of `ls`. Nothing is deleted.

    outlast archive docs && outlast ls --all
    """
    return _hold(args, "turn.archive")


def _hold(args: argparse.Namespace, method: str, **params: object) -> int:
    with Connection() as connection:
        session = connection.call("sessions.info", session=args.session)["id"]
        connection.call(method, session=session, **params)
        return _report(args, connection.call("turn.halted", session=session))


def define_resume(parser: argparse.ArgumentParser) -> None:
    _plain(parser)
    options.add_model_and_limits(parser)
    options.add_sandbox(parser)
    parser.add_argument("--relink", action="store_true", help="its folder was moved to this one")


def run_resume(args: argparse.Namespace) -> int:
    """Let a session go on in the background, with this shell's environment and key.

    outlast resume docs --max-steps 50 && outlast wait docs
    """
    relink = options.folder(".") if args.relink else None
    with Connection() as connection:
        params = options.choices(args) | {"session": args.session, "relink": relink}
        return _report(args, call_with_keys(connection, "session.resume", **params))


def define_fork(parser: argparse.ArgumentParser) -> None:
    _plain(parser)
    parser.add_argument(
        "--step", "--at", type=options.step, metavar="N", help="as it stood after step N"
    )
    parser.add_argument("--name")
    parser.add_argument("-m", "--model", metavar="PROVIDER:NAME")


def run_fork(args: argparse.Namespace) -> int:
    """Copy a session's conversation into a new, idle session, and print its name.

    Files stay as they are: `outlast undo` takes changes back.

      outlast fork docs --step 12 --name other && outlast run -r other "try a table instead"
    """
    params = {"session": args.session, "step": args.step, "name": args.name, "model": args.model}
    with Connection() as connection:
        info = call_with_keys(connection, "session.fork", **params)
    return _report(args, info, info["name"])
