"""The ports that a session's jobs and terminals listen on, where its loopback is the machine's."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from outlast.agent.session import Session


async def listening_ports(session: Session) -> list[int]:
    pids = []
    for started in list(session.state.running.values()):
        if started.kind in ("job", "terminal"):
            members = await session.runtime.keeper.members(started.detail["process"])
            pids += [member.pid for member in members]
    return await asyncio.to_thread(_ports_of, pids) if pids else []


def _ports_of(pids: list[int]) -> list[int]:
    import psutil

    ports = set()
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            connections = psutil.Process(pid).net_connections("tcp")
            ports |= {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}
    return sorted(ports)
