"""Reading sessions. Nothing here resumes one."""

import asyncio
import contextlib
import math
from typing import TYPE_CHECKING

import msgspec

from outlast.display import one_line
from outlast.errors import StorageError
from outlast.host import feed
from outlast.host.methods import Params, SessionParams, query
from outlast.journal.events import (
    Configured,
    Created,
    Inherited,
    Queued,
    Replied,
    Result,
    TurnEnded,
    type_name,
)
from outlast.journal.reader import Reader
from outlast.journal.summary import SessionInfo
from outlast.messages import Text, ToolCall

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host
    from outlast.host.server import Peer


class List(Params):
    all: bool = False  # with archived sessions, and `exec`s that are over


class Events(Params):
    session: str | None = None  # None: every session's, and the host's
    after: int = 0


class Recent(SessionParams):
    count: int = 200
    before: int | None = None


class Follow(Params):
    session: str | None = None
    after: int | None = None  # None: states and live text, but no events


class Latest(Params):
    workspace: str


class Search(Params):
    text: str


def _is_listed(info: SessionInfo) -> bool:
    if info.role == "exec":
        return bool(info.running) or info.state in ("working", "waiting", "parked", "suspended")
    return info.state != "archived"


async def _once_stored(host: Host, answer: object) -> object:
    """So that a crash takes back nothing that was shown, and the events behind it can be read."""
    with contextlib.suppress(StorageError):  # then the state says what is wrong
        await host.journal.commit(patient=False)
    return answer


@query
async def list_(host: Host, params: List) -> object:
    listed = [info for info in host.sessions.all() if params.all or _is_listed(info)]
    return await _once_stored(host, listed)


@query
async def info(host: Host, params: SessionParams) -> object:
    return await _once_stored(host, host.sessions.info(params.session))


@query
async def latest(host: Host, params: Latest) -> object:
    return await _once_stored(host, host.sessions.info(host.sessions.latest_in(params.workspace)))


@query
async def events(host: Host, params: Events) -> object:
    """One page. Ask again from `after` until that stops moving."""
    found, after = feed.page(host.journal, params.session, params.after)
    return {"events": [msgspec.Raw(body) for _, body in found], "after": after}


@query
async def recent(host: Host, params: Recent) -> object:
    """The last `count` events before `before`, oldest first."""
    rows = host.journal.reader.rows(
        session=params.session,
        through=host.journal.durable_seq if params.before is None else params.before - 1,
        limit=min(max(params.count, 0), 5_000),
        newest_first=True,
    )
    return [msgspec.Raw(body) for _, kind, _, body in rows if kind not in feed.PRIVATE][::-1]


@query
async def answer(host: Host, params: SessionParams) -> object:
    """The last `TurnEnded`, if there is one."""
    ends = host.journal.read(session=params.session, types=[TurnEnded], limit=1, newest_first=True)
    return await _once_stored(host, ends[0] if ends else None)


@query
async def writing_mode(host: Host, params: SessionParams) -> object:
    """Its latest sandbox mode other than read-only, if any. A fork's past is its source's."""
    session, before = params.session, math.inf
    while True:
        changes = host.journal.read(session=session, types=(Created, Configured), newest_first=True)
        for event in changes:
            assert isinstance(event, (Created, Configured))
            if event.seq < before and event.settings.sandbox != "read-only":
                return event.settings.sandbox
        if not (inherited := host.journal.read(session=session, types=[Inherited], limit=1)):
            return None
        session, before = inherited[0].source, inherited[0].seq


@query
async def follow(host: Host, params: Follow, peer: Peer) -> object:
    """Answers with a snapshot; `event`, `status` and `live` notifications follow."""
    host.feed.subscribe(peer, params.session, params.after)
    return [host.sessions.info(params.session)] if params.session else host.sessions.all()


@query
async def search(host: Host, params: Search) -> object:
    """Each session whose conversation holds the text, in any letter case, with one excerpt."""
    found = await asyncio.to_thread(_search, host.home.journal, params.text.lower())
    return [
        {"session": info, "excerpt": found[info.id]}
        for info in host.sessions.all()
        if info.id in found
    ]


def _search(path: str, needle: str) -> dict[str, str]:
    found: dict[str, str] = {}
    escaped = msgspec.json.encode(needle).decode()[1:-1]
    kinds = [type_name(kind) for kind in (Queued, Replied, Result)]
    with contextlib.closing(Reader(path)) as reader:
        for session, head in reader.heads().items():
            for *_, body in reader.rows(session=session, through=head, types=kinds):
                if escaped in body.decode().lower():
                    text = _text_of(reader.decode(body))
                    if (at := text.lower().find(needle)) >= 0:
                        found[session] = one_line(text[max(0, at - 30) : at + 200])
                        break
    return found


def _text_of(event: object) -> str:
    if isinstance(event, Replied):
        parts = [block for block in event.blocks if isinstance(block, (Text, ToolCall))]
        return "\n".join(p.text if isinstance(p, Text) else p.arguments for p in parts)
    return event.text if isinstance(event, (Queued, Result)) else ""
