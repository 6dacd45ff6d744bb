"""`host`."""

import argparse
import contextlib

from outlast.cli import options
from outlast.client import lifecycle
from outlast.client.connection import Connection
from outlast.client.turns import offer_keys
from outlast.errors import OutlastError
from outlast.home import Home


def define_host(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("start", "status", "stop", "refresh"))
    options.add_json(parser)


def run_host(args: argparse.Namespace) -> int:
    """The host runs every session. It starts when needed, and leaves after a quiet spell.

    start    start it, and let unfinished sessions carry on, with this shell's keys
    status   say whether it runs; starts nothing
    stop     end it, the keeper, and every command, job and terminal
    refresh  replace it with the installed code and configuration; all work carries on

      pip install --upgrade . && outlast host refresh
    """
    home = Home()
    if args.action == "stop":
        was_running = lifecycle.stop(home)
        info, text = lifecycle.status(home), "Stopped." if was_running else "No host is running."
    else:
        info = getattr(lifecycle, args.action)(home)
        if args.action == "start":
            _offer_keys(home)
        text = "No host is running."
        if info["running"]:
            text = (
                f"Host {info['pid']} (Outlast {info['version']}), keeper "
                f"{info['keeper_pid'] or 'not needed yet'}, home {info['home']}\n"
                f"{info['sessions']} sessions, {info['working']} at work. {info['trouble'] or ''}"
            )
    options.print_json(info) if args.json else print(text.rstrip())
    return 0


def _offer_keys(home: Home) -> None:
    with Connection(home) as connection:
        for info in connection.call("sessions.list"):
            if info["state"] in ("working", "waiting") or info["running"]:
                with contextlib.suppress(OutlastError):  # `ls` shows what is wrong with that one
                    offer_keys(connection, info["id"])
