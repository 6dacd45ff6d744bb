"""Sends a request with this client's environment, and with the keyring's key if that is needed."""

from outlast.client.connection import Connection, environment
from outlast.errors import MissingKey, UsageError
from outlast.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def call_with_keys(connection: Connection, method: str, /, **params: Any) -> Any:
    """The keyring is slow to load and may prompt, so it is asked only after a refusal."""
    env = params.pop("env", None) or environment()
    try:
        return connection.call(method, env=env, **params)
    except MissingKey:
        model = params.get("model") or _model_of(connection, params)
        if (keyed := with_stored_key(connection.home, model, env)) == env:
            raise
    return connection.call(method, env=keyed, **params)


def with_stored_key(home: Home, model: str | None, env: dict[str, str]) -> dict[str, str]:
    from outlast.client.keys import key_place, stored_key
    from outlast.config import load_config

    if not (model := model or env.get("OUTLAST_MODEL") or load_config(home, None).model):
        return env
    try:
        variable, base_url = key_place(home, model, env)
    except UsageError:  # its model takes no key, so the secret that it waits for is another
        return env
    key = not env.get(variable) and stored_key(variable, base_url)
    return env | {variable: key} if key else env


def _model_of(connection: Connection, params: dict[str, Any]) -> str | None:
    if params.get("session"):
        info = connection.call("sessions.info", session=params["session"])
    elif params.get("latest"):
        info = connection.call("sessions.latest", workspace=params["workspace"])
    else:
        return None
    return str(info["model"])
