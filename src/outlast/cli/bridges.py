"""`mcp` and `acp`."""

import argparse
import contextlib
import gc
import signal
import threading
from collections.abc import Iterator

from outlast.cli import options
from outlast.client.connection import Connection
from outlast.errors import OutlastError


def define_mcp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="the session to join or rejoin (default: the agent's name)")
    options.add_place(parser)


def run_mcp(args: argparse.Namespace) -> int:
    """Serve Outlast's tools over MCP on stdio. The agent joins this folder as a session.

    Its jobs and terminals outlive it, and `outlast diff` and `undo` work on it.

      claude mcp add outlast -- outlast mcp
      codex mcp add outlast -- outlast mcp
    """
    folder = options.folder(args.folder)
    with _starting():
        import asyncio

        from outlast.bridges.mcp.server import Bridge

    asyncio.run(Bridge(folder, args.name, args.sandbox).serve())
    return 0


def define_acp(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_limits(parser)
    options.add_sandbox(parser)


def run_acp(args: argparse.Namespace) -> int:
    """Serve Outlast's agent to an editor, over the Agent Client Protocol on stdio.

    The model and the sandbox apply to new sessions, and the limits to each prompt.
    The editor can turn the sandbox off only if `--sandbox off` is given here.
    Closing the editor leaves its sessions running.

      acpx --agent "outlast acp" exec "fix the failing test"
    """
    with _starting():
        import asyncio

        from outlast.bridges.acp.agent import Agent

    asyncio.run(Agent(options.choices(args)).serve())
    return 0


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    """Around the import of an SDK, which takes longer than the host takes to start."""

    def start() -> None:
        # The first request meets the same error, and can tell the client of it.
        with contextlib.suppress(OutlastError), Connection() as connection:
            connection.call("host.status")

    # A bridge has nothing to save, and the SDK would go on waiting for its next line of input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=start, daemon=True).start()
    gc.disable()  # the SDK's models are many, and all of them stay
    yield
    gc.freeze()
    gc.enable()
