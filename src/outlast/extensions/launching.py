"""How each kind of source is started, and which secrets it is given."""

import os
import shutil
import sys
from typing import TYPE_CHECKING, Any

import msgspec

from outlast.environment import EDITOR_SERVERS, redactable, split_environment
from outlast.errors import UsageError
from outlast.extensions import variables
from outlast.extensions.definitions import Declared
from outlast.extensions.sources import Source
from outlast.models.providers import PRESETS
from outlast.process.records import Launch

if TYPE_CHECKING:
    from outlast.agent.session import Session


def plan_launch(session: Session, source: Source, launch_id: str) -> tuple[Launch, dict[str, Any]]:
    """The process, not yet confined, and what to add to its `initialize`."""
    secrets, origin = session.secrets, source.origin
    env = session.env | {name: secrets[name] for name in source.grants.secrets if name in secrets}

    def launch(argv: list[str], cwd: str, env: dict[str, str]) -> Launch:
        return Launch(launch_id, session.id, argv, cwd, env, redact=known_secrets(session, source))

    if not isinstance(origin, Declared):
        python = os.path.expanduser(session.config.tools.python or sys.executable)
        argv = [python, "-P", "-m", "outlast.extensions.worker"]
        return launch(argv, session.root, env), {"sources": msgspec.to_builtins(origin)}

    folder = session.root if origin.users_own else os.path.dirname(origin.path)
    _check_secrets(session, source, origin)
    definition = variables.expand(origin.definition, session.env | secrets, folder)
    if definition.url:
        if not definition.url.lower().startswith(("http://", "https://")):
            raise UsageError('its "url" must start with http:// or https://.')
        remote = {name: getattr(definition, name) for name in ("transport", "url", "headers")}
        argv = [sys.executable, "-P", "-m", "outlast.extensions.relay"]
        return launch(argv, session.home.path, _relay_env(session)), {"remote": remote}

    env |= definition.env
    cwd = os.path.join(folder, os.path.expanduser(definition.cwd))
    if not os.path.isdir(cwd):
        raise UsageError(f'its "cwd", {cwd}, is not a folder.')
    program = _find_program(definition.command, cwd, env)
    return launch([program, *definition.args], os.path.realpath(cwd), env), {}


def known_secrets(session: Session, source: Source) -> tuple[str, ...]:
    """What to redact from its output: the session's secrets, and any written in its definition."""
    written: dict[str, str] = {}
    if isinstance(source.origin, Declared):
        definition = source.origin.definition
        numbered = {str(n): text for n, text in enumerate((definition.url, *definition.args))}
        written = split_environment(definition.env | definition.headers | numbered)[1]
    literal = {f"{name} ": value for name, value in written.items() if "${" not in value}
    return redactable(session.secrets | literal)


def _check_secrets(session: Session, source: Source, origin: Declared) -> None:
    """Refuses the uses of a secret that need more than a mention in the definition."""
    definition, granted = origin.definition, source.grants.secrets
    not_for_projects = {each.key_variable for each in session.config.providers.values()}
    not_for_projects |= {EDITOR_SERVERS, *(each.key_variable for each in PRESETS.values())}
    in_argv = variables.referenced([definition.command, *definition.args])
    for spelled in variables.referenced(variables.texts_of(definition)):
        name = variables.name_in(session.env | session.secrets, spelled)
        if name not in session.secrets or name in granted:
            continue
        allowing = source.command_to_set("secrets", *granted, name)
        if name in not_for_projects and not origin.users_own:
            raise UsageError(f"it asks for {name}, a key of Outlast's. To give it: {allowing}.")
        if spelled in in_argv:
            raise UsageError(
                f"{name} would be on its command line, where every user of this machine can read "
                f'it. Pass it in "env", or allow this with {allowing}.'
            )


def _find_program(command: str, cwd: str, env: dict[str, str]) -> str:
    spelled = os.path.expanduser(command)
    if os.path.dirname(spelled):
        spelled = os.path.join(cwd, spelled)
    if found := shutil.which(spelled, path=env.get("PATH", os.defpath)):
        return found
    advice = 'Put its arguments in "args"' if " " in command else "Install it, or give its path"
    raise UsageError(f"there is no program {command!r}. {advice}.")


def _relay_env(session: Session) -> dict[str, str]:
    """The relay is not confined, so nothing that the session sets may choose what it imports."""
    theirs = {
        name: value
        for name, value in (session.env | session.secrets).items()
        if name.upper().endswith("_PROXY") or name.startswith("SSL_CERT_")
    }
    needed = ("PATH", "SYSTEMROOT", "PYTHONPATH", "PYTHONHOME", "HOME", "USERPROFILE", "APPDATA")
    return {name: os.environ[name] for name in needed if name in os.environ} | theirs
