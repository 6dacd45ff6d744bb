"""A folder's skills and MCP servers, and whether the user trusts those servers."""

import asyncio
import os
from typing import TYPE_CHECKING

from outlast.agent.guidance import Reader
from outlast.agent.skills import body_of, skills_to_call
from outlast.config import load_config
from outlast.errors import Conflict, NotFound
from outlast.extensions import end_servers, trust
from outlast.extensions.definitions import Declared
from outlast.extensions.sources import Source, mcp_sources
from outlast.host.methods import Params, change, query
from outlast.journal.events import Decided
from outlast.workspace.projects import project_of

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host

_STANDINGS = {True: "trusted", False: "refused", None: "new"}


class Folder(Params):
    folder: str


class Judgement(Folder):
    digest: str  # of the definition that the user was shown
    trusted: bool


class Skills(Folder):
    env: dict[str, str]


class SkillCall(Skills):
    name: str
    arguments: str


@query
async def skills(host: Host, params: Skills) -> object:
    """Those that a person can call, by name."""
    reader = Reader(host.home, os.path.realpath(params.folder), params.env)
    return await asyncio.to_thread(skills_to_call, reader)


@query
async def skill(host: Host, params: SkillCall) -> object:
    """Its instructions, with the arguments filled in."""
    reader = Reader(host.home, os.path.realpath(params.folder), params.env)
    if (found := (await asyncio.to_thread(skills_to_call, reader)).get(params.name)) is None:
        raise NotFound(f"There is no skill {params.name} here any more. /skills lists them.")
    return {"path": found.path, "text": body_of(reader, found, params.arguments)}


@query
async def servers(host: Host, params: Folder) -> object:
    project, sources, problems = _survey(host, params.folder)
    rows = []
    for source in sources:
        assert isinstance(source.origin, Declared)
        standing = _STANDINGS[trust.verdict(host.journal, project, source)]
        rows.append(
            {
                "name": source.name,
                "standing": "yours" if source.origin.users_own else standing,
                "does": trust.describe(source),
                "file": source.origin.path,
                "digest": source.digest,
            }
        )
    return {"servers": rows, "problems": problems}


@change
async def judge(host: Host, params: Judgement) -> None:
    project, sources, _ = _survey(host, params.folder)
    source = next((source for source in sources if source.digest == params.digest), None)
    if source is None:
        raise Conflict("That server's definition has just changed. Run `outlast trust` again.")
    if not params.trusted:
        for session in [each for each in host.sessions.loaded() if each.project == project]:
            await end_servers(session, source.name)
    host.journal.append("", trust.judged(project, source, trusted=params.trusted))
    question = ("server", trust.subject(source))
    for session in host.sessions.loaded():
        if session.project == project:
            session.prompted_for = None  # its tools are worked out again before its next request
            for asked in list(session.state.approvals.values()):
                if (asked.kind, asked.subject) == question:
                    session.record(Decided(asked.id, params.trusted))


def _survey(host: Host, folder: str) -> tuple[str, list[Source], list[str]]:
    root = os.path.realpath(folder)
    return project_of(root), *mcp_sources(host.home, root, load_config(host.home, root))
