"""Makes a delegate or a peer. Neither ever has more rights, or more to spend, than its parent."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from outlast.errors import OutlastError, ToolError
from outlast.journal.events import Configured, Event, Queued, Settings
from outlast.messages import Endpoint, Usage
from outlast.models import prices
from outlast.models.providers import provider_of, resolve_endpoint
from outlast.team import mail

if TYPE_CHECKING:
    from outlast.agent.session import Session

ChildRole = Literal["delegate", "peer"]
DELEGATE_STEPS = 300  # in its whole life


def lineage(session: Session) -> Iterator[Session]:
    """The session, and those that delegated its work, nearest first."""
    yield session
    while session.state.created.role == "delegate" and session.state.created.parent:
        session = session.runtime.sessions.load(session.state.created.parent)
        yield session


def delegates_of(session: Session) -> Iterator[Session]:
    """Those at work for it now, and theirs."""
    for started in session.state.running.values():
        if started.kind == "delegate":
            child = session.runtime.sessions.load(started.detail["session"])
            yield child
            yield from delegates_of(child)


def check_room(parent: Session, role: ChildRole) -> None:
    limits, sessions = parent.config.team, parent.runtime.sessions
    depth, ancestor = 1, parent.state.created.parent
    while ancestor:
        depth, ancestor = depth + 1, sessions.info(ancestor).parent
    if depth > limits.max_depth:
        raise ToolError(f"Children nest {limits.max_depth} deep at most. Do this yourself.")
    alive = sum(
        info.parent == parent.id and info.role == role and info.state not in ("stopped", "archived")
        for info in sessions.all()
    )
    if alive >= limits.max_children:
        raise ToolError(
            f"You have {alive} {role}s, which is the limit (team.max_children). "
            "Wait for one, or stop one with team(stop)."
        )


async def settings_for(
    parent: Session, model: str, tools: list[str] | None, most_steps: int | None
) -> Settings:
    settings = parent.settings
    assert parent.tools is not None
    if unknown := set(tools or ()) - parent.tools.keys():
        raise ToolError(
            f"You have no tool {unknown.pop()!r}. Choose from: {', '.join(parent.tools)}."
        )
    endpoint = _endpoint_for(parent, model)
    steps_left, usd_left = _left_to(parent)
    if usd_left:
        await prices.prepare(endpoint)
        if prices.cost_usd(endpoint, Usage(1, 1)) is None:
            raise ToolError(f"{model} has no known price, and your cost is limited. Use another.")
    return replace(
        settings,
        endpoint=endpoint,
        tools=settings.tools if tools is None else tuple(tools),
        step_limit=min(filter(None, (steps_left, most_steps)), default=None),
        cost_limit_usd=usd_left,
    )


def _left_to(parent: Session) -> tuple[int | None, float | None]:
    """Steps and dollars; None where there is no limit."""
    state, steps, usd = parent.state, parent.settings.step_limit, parent.settings.cost_limit_usd
    return steps and max(steps - state.steps, 1), usd and max(usd - (state.cost_usd or 0), 1e-9)


def _endpoint_for(parent: Session, model: str) -> Endpoint:
    """The parent's key goes only to the parent's address, whatever its environment says now."""
    own = parent.settings.endpoint
    assert own is not None
    if model in ("", own.model):
        return own
    endpoint = resolve_endpoint(model, parent.env | parent.secrets, parent.config)
    if provider_of(endpoint) == provider_of(own):
        return replace(endpoint, base_url=own.base_url, key_variable=own.key_variable)
    shares_key = own.key_variable and endpoint.key_variable == own.key_variable
    if shares_key and endpoint.base_url != own.base_url:
        raise ToolError(f"Your key is not for {model}. Choose a {provider_of(own)}: model.")
    return endpoint


def align(parent: Session, child: Session) -> None:
    """For a child that goes on: a delegate follows its parent's terms; a lost key comes back."""
    settings, endpoint = child.settings, child.settings.endpoint
    steps_left, usd_left = _left_to(parent)
    following = replace(
        settings,
        sandbox=parent.settings.sandbox,
        backend=parent.settings.backend,
        step_limit=min(child.state.steps + (steps_left or DELEGATE_STEPS), DELEGATE_STEPS),
        cost_limit_usd=usd_left and usd_left + (child.state.cost_usd or 0),
    )
    if child.state.created.role == "delegate" and following != settings:
        child.record(Configured(following))
    if child.missing_key and endpoint:
        with contextlib.suppress(OutlastError):  # then it waits for the user's key, and says so
            if _endpoint_for(parent, endpoint.model).base_url == endpoint.base_url:
                child.runtime.give_secrets(child, parent.secrets | child.secrets)


def create(
    parent: Session,
    name: str,
    role: ChildRole,
    settings: Settings,
    task: str,
    context: Event | None = None,
) -> Session:
    """Records the child and its task, with no `await`: they are stored with the parent's call."""
    if not task.strip():
        raise ToolError("The task is empty. Say all that it needs to know.")
    mail.check_size(task)
    check_room(parent, role)
    chain = mail.next_in_chain(parent)
    origin = parent.state.created.origin
    if settings.workspace != parent.root:
        origin = parent.root
    child = parent.runtime.sessions.create(
        name, role, settings, parent.env, parent.secrets, parent=parent.id, origin=origin
    )
    child.attended = parent.attended
    if context:
        child.record(context)
    child.record(Queued("user", task, from_session=parent.id, from_name=parent.name, chain=chain))
    return child
