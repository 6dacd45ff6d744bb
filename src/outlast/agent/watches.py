"""Jobs, terminals, timers and delegates: begun by `Started`, followed until `Ended`.

Each kind's module has two coroutines, both taking the session and the `Started` event:
`watch` waits for the end, then records `Ended` and any notice with no `await` between them;
`end` brings the end about, and is safe to call twice. Every new host calls `watch` again.
"""

from __future__ import annotations

import asyncio
import importlib
from typing import TYPE_CHECKING

from outlast.journal.events import Started

if TYPE_CHECKING:
    from outlast.agent.session import Session

_MODULES = {
    "job": "outlast.tools.job",
    "terminal": "outlast.tools.terminal",
    "timer": "outlast.team.timers",
    "delegate": "outlast.team.delegates",
}


async def watch(session: Session, started: Started) -> None:
    await session.journal.commit()
    await importlib.import_module(_MODULES[started.kind]).watch(session, started)
    assert started.id not in session.state.running, f"{started.kind} watch left no Ended"


async def end(session: Session, started: Started) -> None:
    await importlib.import_module(_MODULES[started.kind]).end(session, started)
    await session.until(lambda: started.id not in session.state.running)


async def end_all(session: Session) -> None:
    await session.journal.commit()
    await asyncio.gather(*(end(session, each) for each in list(session.state.running.values())))
