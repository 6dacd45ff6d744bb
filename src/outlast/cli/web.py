"""`web`."""

import argparse
import importlib.util

from outlast.cli import options
from outlast.client.connection import Connection
from outlast.errors import OutlastError

_NO_EXTRA = """\
The console needs Outlast's `web` extra. Install Outlast again with it:
  uv tool install --force ".[web]"                    in a checkout of the project
  uv tool install --force "outlast[web] @ git+URL"    from the project's git URL
`pip install` takes the same arguments, without --force."""


def define_web(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=0, metavar="N", help="default: a free one")
    parser.add_argument("--no-open", action="store_true", help="only print the link")
    parser.add_argument(
        "-m", "--model", metavar="PROVIDER:NAME", help="for sessions started in the page"
    )
    options.add_sandbox(parser)


def run_web(args: argparse.Namespace) -> int:
    """Watch, review and steer every session in a browser. Ctrl-C ends only the console.

    The link that it prints is the key: whoever has it can run commands as you.
    Sessions started in the page get this shell's environment and keys.

      outlast web
      outlast web --port 8700 --no-open
    """
    if importlib.util.find_spec("nicegui") is None:
        raise OutlastError(_NO_EXTRA)
    with Connection() as connection:
        connection.call("sessions.list")  # answered once the host is ready; it resumes nothing
        from outlast.web.server import serve

        choices = {"model": args.model, "sandbox": args.sandbox}
        serve(connection.home, args.port, choices, open_browser=not args.no_open)
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port: use a number up to 65535")
    return int(text)
