"""Starting a session, and changing how it is set up."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from outlast.agent import control, folders, forks
from outlast.agent.session import Session
from outlast.errors import UsageError
from outlast.host import opening
from outlast.host.methods import SessionParams, change, repeatable
from outlast.host.opening import Choices
from outlast.messages import Image
from outlast.system import disk
from outlast.team import mail
from outlast.workspace import worktrees
from outlast.workspace.projects import project_of

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host


class Start(Choices, kw_only=True):
    """A new session, unless `session`, `latest` or `reuse` finds an earlier one."""

    workspace: str
    task: str = ""
    images: tuple[Image, ...] = ()
    name: str | None = None
    session: str | None = None
    latest: bool = False
    reuse: bool = False  # if it exists, it is found as it is, and `task` is not sent again
    retry: bool = False  # take up its last turn, if that failed or was interrupted
    relink: bool = False
    worktree: bool = False
    role: Literal["agent", "guest"] = "agent"


class Reopen(Choices, kw_only=True):
    session: str
    relink: str | None = None


class Supply(SessionParams):
    env: dict[str, str]


class Fork(Choices, kw_only=True):
    session: str
    step: Annotated[int, Meta(ge=1)] | None = None
    name: str | None = None


@change
async def start(host: Host, params: Start) -> object:
    """Answers with the session, the seq to follow it from, and the seq of the task's message."""
    mail.check_size(params.task, params.images)
    session_id = host.sessions.latest_in(params.workspace) if params.latest else params.session
    if params.reuse and (found := _named(host, params)):
        opening.supply(host, host.sessions.load(found), params.env)
        return {"session": host.sessions.info(found), "after": 0, "message": None}
    if session_id:
        session = host.sessions.load(session_id)
        if params.worktree or params.name not in (None, session.name):
            raise UsageError(
                "--name and --worktree are for new sessions. `outlast fork` makes one."
            )
        if params.task and not session.state.has_model:
            raise UsageError(f"{session.name} has no model to give a task to.")
        after = session.state.seq
        await opening.reopen(host, session, params, params.workspace if params.relink else None)
        control.resume(session, retry=params.retry)
    else:
        session, after = await _create(host, params), 0
    message = None
    if params.task.strip() or params.images:
        message = mail.from_user(session, params.task, params.images).seq
    return {"session": host.sessions.info(session.id), "after": after, "message": message}


async def _create(host: Host, params: Start) -> Session:
    settings = await opening.new_settings(host, params.workspace, params, params.role)
    name = params.name or host.sessions.suggest_name(params.task, settings.project)
    host.sessions.check_name(name, settings.project)
    origin = None
    if params.worktree:
        origin = settings.workspace
        root = await worktrees.create(host.home, origin, name, params.env, host.sessions.all())
        settings = replace(settings, workspace=root, identity=disk.identity(root))
    session = opening.create(host, name, params.role, settings, params, origin=origin)
    if origin:
        worktrees.set_up(session)
    return session


def _named(host: Host, params: Start) -> str | None:
    project = project_of(folders.admit(host.home, params.workspace))
    return host.sessions.named_in(project).get(params.name or "")


@change
async def configure(host: Host, params: Reopen) -> object:
    """A new model, sandbox mode or limit, from the next step on."""
    await opening.reopen(host, host.sessions.load(params.session), params, params.relink)
    return host.sessions.info(params.session)


@change
async def resume(host: Host, params: Reopen) -> object:
    session = host.sessions.load(params.session)
    await opening.reopen(host, session, params, params.relink)
    control.resume(session, retry=True)
    return host.sessions.info(session.id)


@repeatable
async def supply(host: Host, params: Supply) -> object:
    """Wake the host, and offer this client's keys in case the session's were lost."""
    session = host.sessions.load(params.session)
    if session.missing_key:
        await host.keeper.connect()  # what it holds for the session comes before any offer
    opening.supply(host, session, params.env)
    return host.sessions.info(session.id)


@change
async def fork(host: Host, params: Fork) -> object:
    source = host.sessions.load(params.session)
    inherited = forks.inheritance(source, params.step)
    settings = replace(source.settings, step_limit=None, cost_limit_usd=None)
    name = params.name or host.sessions.suggest_name(f"{source.name} fork", source.project)
    origin = source.state.created.origin
    if params.model or params.sandbox:
        params.model = params.model or host.sessions.info(source.id).model
        params.sandbox = params.sandbox or settings.sandbox
        settings = await opening.new_settings(host, source.root, params, "agent")
        session = opening.create(host, name, "agent", settings, params, origin=origin)
    else:
        session = host.sessions.create(
            name, "agent", settings, source.env, source.secrets, origin=origin
        )
        opening.supply(host, session, params.env)
    session.record(inherited)
    return host.sessions.info(session.id)
