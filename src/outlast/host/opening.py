"""Turns a client's environment and choices into a session's settings and secrets."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import replace

from outlast.agent import folders
from outlast.agent.session import Session
from outlast.config import Config, load_config
from outlast.environment import split_environment
from outlast.errors import MissingKey, UsageError
from outlast.host.methods import Params
from outlast.journal.events import Configured, Role, SandboxMode, Settings
from outlast.messages import Endpoint, Usage
from outlast.models import prices
from outlast.models.providers import PRESETS, resolve_endpoint
from outlast.system import disk
from outlast.team import children
from outlast.workspace.projects import project_of

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host

_ADDRESSES = {preset.url_variable for preset in PRESETS.values()}


class Choices(Params, kw_only=True):
    env: dict[str, str]
    model: str | None = None
    sandbox: SandboxMode | None = None
    # Each is an allowance from now on. Zero lifts the limit.
    max_steps: Annotated[int, Meta(ge=0)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    attended: bool = False
    keep_env: bool = False  # for a client that does not stand where the session was started


async def new_settings(host: Host, folder: str, choices: Choices, role: Role) -> Settings:
    """Everything that can refuse a session does so here, before anything is stored."""
    root = folders.admit(host.home, folder)
    config = load_config(host.home, root)
    endpoint = None
    if role not in ("guest", "exec"):
        endpoint = resolve_endpoint(choices.model, choices.env, config)
    mode = choices.sandbox or config.sandbox.mode
    backend = await host.sandboxes.admit(
        mode,
        root,
        config,
        variables_of(choices, config)[0],
        meanwhile=lambda: endpoint and host.models,
    )
    settings = Settings(root, disk.identity(root), project_of(root), mode, backend, endpoint)
    return await _limited(settings, choices, 0, 0)


def create(
    host: Host,
    name: str,
    role: Role,
    settings: Settings,
    choices: Choices,
    *,
    origin: str | None = None,
    key: str | None = None,
) -> Session:
    host.workspaces.open(settings.workspace)
    public, secrets = variables_of(choices, load_config(host.home, settings.workspace))
    session = host.sessions.create(name, role, settings, public, secrets, origin=origin, key=key)
    session.attended = choices.attended
    return session


async def reopen(host: Host, session: Session, choices: Choices, relink: str | None = None) -> None:
    """Give a session this client's environment and choices. Its events follow the last `await`."""
    root = folders.admit(host.home, relink) if relink else session.root
    if not relink:
        folders.revalidate(session)
    config = load_config(host.home, root)
    if choices.keep_env:
        supply(host, session, choices.env)
        choices = replace(choices, env=session.env | session.secrets)
    public, secrets = variables_of(choices, config)
    mode = choices.sandbox or session.settings.sandbox
    backend = await host.sandboxes.admit(mode, root, config, public)
    settings = replace(session.settings, sandbox=mode, backend=backend)
    if relink:
        await host.workspaces.relink(session.root, root)
        settings = replace(
            settings, workspace=root, identity=disk.identity(root), project=project_of(root)
        )
    if settings.endpoint:
        endpoint, secrets = _endpoint_and_secrets(session, choices, config, secrets)
        if endpoint.base_url == settings.endpoint.base_url:
            # The key stays, so its address must: a later model or an agent would go by these.
            public = {k: v for k, v in session.env.items() if k in _ADDRESSES} | public
        settings = replace(settings, endpoint=endpoint)
    settings = await _limited(settings, choices, session.state.steps, session.state.cost_usd or 0)
    if settings != session.settings:
        session.record(Configured(settings))
    session.attended = choices.attended
    session.set_environment(public, secrets)
    for delegate in children.delegates_of(session):
        children.align(session, delegate)
        supply(host, delegate, choices.env)


def supply(host: Host, session: Session, env: dict[str, str]) -> None:
    """Restore secrets that were lost with a host and its keeper. None is ever replaced."""
    for each in (session, *children.delegates_of(session)):
        if each.missing_key or not each.secrets:
            _restore_secrets(host, each, env)


def _restore_secrets(host: Host, session: Session, env: dict[str, str]) -> None:
    secrets = split_environment(env, session.config.key_variables)[1]
    if endpoint := session.settings.endpoint:
        offered = _resolve(endpoint.model, env, session.config)
        if offered is None or offered.base_url != endpoint.base_url:
            secrets.pop(endpoint.key_variable or "", None)
    host.give_secrets(session, secrets | session.secrets)


def variables_of(choices: Choices, config: Config) -> tuple[dict[str, str], dict[str, str]]:
    return split_environment(choices.env, config.key_variables)


def _resolve(model: str, env: dict[str, str], config: Config) -> Endpoint | None:
    try:
        return resolve_endpoint(model, env, config)
    except MissingKey:
        return None


def _endpoint_and_secrets(
    session: Session, choices: Choices, config: Config, secrets: dict[str, str]
) -> tuple[Endpoint, dict[str, str]]:
    """A key goes only to the address that it came with."""
    current = session.settings.endpoint
    assert current is not None
    if choices.model:
        return resolve_endpoint(choices.model, choices.env, config), secrets
    offered = _resolve(current.model, choices.env, config)
    if offered is not None:
        # A shell that merely lacks the variable must not move the session to the provider's own.
        bare = {name: value for name, value in choices.env.items() if name not in _ADDRESSES}
        default = _resolve(current.model, bare, config)
        if offered.base_url == current.base_url:
            if offered.key_variable or not current.key_variable:
                return offered, secrets
        elif default is None or default.base_url != offered.base_url:
            return offered, secrets
    if (variable := current.key_variable) is None:
        return current, secrets
    if variable not in session.secrets:
        raise MissingKey(
            f"{session.name} uses {current.model} at {current.base_url}. Set {variable} and that "
            "base URL, or pass --model to move it to another model."
        )
    return current, secrets | {variable: session.secrets[variable]}


async def _limited(settings: Settings, choices: Choices, steps: int, cost_usd: float) -> Settings:
    if choices.max_steps is not None:
        limit = steps + choices.max_steps if choices.max_steps else None
        settings = replace(settings, step_limit=limit)
    if choices.max_cost is not None:
        limit_usd = cost_usd + choices.max_cost if choices.max_cost else None
        settings = replace(settings, cost_limit_usd=limit_usd)
    if not (settings.cost_limit_usd and (endpoint := settings.endpoint)):
        return settings
    await prices.prepare(endpoint)
    if prices.cost_usd(endpoint, Usage(1, 1)) is None:
        raise UsageError(
            f"No price is known for {endpoint.model}, so a limit on cost cannot be kept. "
            "Use --max-steps instead (--max-cost 0 lifts an earlier limit)."
        )
    return settings
