"""The host itself. These methods keep their names and meaning in every version."""

import os
from typing import TYPE_CHECKING

from outlast import PROTOCOL_VERSION, __version__
from outlast.config import load_config
from outlast.host.methods import Params, query, repeatable

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


def _describe(host: Host) -> dict[str, object]:
    sessions = host.sessions.all()
    return {
        "running": True,
        "pid": os.getpid(),
        "keeper_pid": host.keeper.pid,
        "version": __version__,
        "protocol": PROTOCOL_VERSION,
        "home": host.home.path,
        "started": host.started,
        "leaving": host.leaving.result() if host.leaving.done() else None,
        "trouble": host.journal.trouble and str(host.journal.trouble),
        "sessions": len(sessions),
        "working": sum(info.state in ("working", "waiting") for info in sessions),
    }


@query
async def status(host: Host, params: Params) -> object:
    if host.awake and not host.leaving.done():
        await host.keeper.connect()
    return _describe(host)


@repeatable
async def start(host: Host, params: Params) -> object:
    """The health check: the journal is open, the configuration loads and the keeper answers."""
    load_config(host.home, None)
    await host.keeper.connect()
    return _describe(host)


@query
async def stop(host: Host, params: Params) -> object:
    host.leave("stop")
    return _describe(host)


@query
async def refresh(host: Host, params: Params) -> object:
    host.leave("refresh")
    return _describe(host)
