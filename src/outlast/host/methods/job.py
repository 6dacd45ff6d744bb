"""A person's view of a session's jobs."""

from typing import TYPE_CHECKING

from outlast.agent import watches
from outlast.errors import NotFound
from outlast.host.methods import SessionParams, query, repeatable
from outlast.process import spool

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host

SHOWN_BYTES, SHOWN_LINES = 20_000, 400


class Named(SessionParams):
    id: str


@query
async def read(host: Host, params: Named) -> str:
    """The start and the end of its output. What the model has yet to read stays unread."""
    session = host.sessions.load(params.session)
    if (job := session.state.jobs.get(params.id)) is None:
        raise NotFound(f"{session.name} has no job {params.id}. `outlast ls` shows its jobs.")
    process = job.started.detail["process"]
    return "".join(  # only an external agent has a stream of errors apart
        spool.summarize(host.home, process, SHOWN_BYTES, SHOWN_LINES, stream=stream).text
        for stream in ("err", "out")
    )


@repeatable
async def end(host: Host, params: Named) -> None:
    """Ends a job, a terminal, a timer or a delegate. One that is over already is no error."""
    session = host.sessions.load(params.session)
    if started := session.state.running.get(params.id):
        await watches.end(session, started)
