"""Keys in the OS keyring. Each is bound to a base URL, so it goes to no other server."""

from collections.abc import Mapping

from outlast.errors import MissingKey, UsageError
from outlast.home import Home

_SERVICE = "outlast"


def key_place(home: Home, provider: str, env: Mapping[str, str]) -> tuple[str, str]:
    """The variable that holds a provider's key, and the base URL that the key is for."""
    from outlast.config import load_config
    from outlast.config.schema import Provider
    from outlast.models.providers import PRESETS, resolve_endpoint

    config, name = load_config(home, None), provider.partition(":")[0]
    preset, own = PRESETS.get(name.lower()), config.providers.get(name, Provider())
    if not (preset or name in config.providers):
        known = ", ".join({**PRESETS, **config.providers})
        raise UsageError(f"That is not a provider. The providers are {known}.")
    if not (variable := own.key_variable or (preset and preset.key_variable)):
        raise UsageError(f"{name} takes no key. To give it one, set providers.{name}.key_variable.")
    return variable, resolve_endpoint(f"{name}:any", {**env, variable: "any"}, config).base_url


def require_key(home: Home, provider: str, env: Mapping[str, str]) -> None:
    """The keyring is asked only for a key that is required, so make an optional one so."""
    from outlast.config import editing, load_config
    from outlast.models.providers import PRESETS, resolve_endpoint

    variable, name = key_place(home, provider, env)[0], provider.partition(":")[0]
    try:
        resolve_endpoint(f"{name}:any", {**env, variable: ""}, load_config(home, None))
    except MissingKey:
        return
    setting = ("providers", PRESETS[name.lower()].name, "key_variable")
    editing.change(home.config, setting, variable, project=False)


def require_keyring(variable: str) -> None:
    """Says that there is none before the user goes to find a key."""
    import keyring

    if keyring.get_keyring().priority <= 0:  # the stand-ins, which fail or drop what they get
        raise UsageError(
            "This machine has no keyring (on Linux, a Secret Service such as GNOME Keyring). "
            f"Set {variable} in the environment instead."
        )


def stored_key(variable: str, base_url: str) -> str | None:
    """None if no key is stored, or this machine has no keyring."""
    import keyring
    from keyring.errors import KeyringError, NoKeyringError

    try:
        return keyring.get_password(_SERVICE, _account(variable, base_url))
    except NoKeyringError:
        return None
    except KeyringError as error:
        raise _unusable(error, variable) from None


def store_key(variable: str, base_url: str, key: str) -> None:
    import keyring
    from keyring.errors import KeyringError

    require_keyring(variable)
    key = key.strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise UsageError("That is not a key: a key is one word of ASCII. Copy it again.")
    try:
        keyring.set_password(_SERVICE, _account(variable, base_url), key)
    except KeyringError as error:
        raise _unusable(error, variable) from None


def forget_key(variable: str, base_url: str) -> bool:
    """Whether there was one."""
    import keyring
    from keyring.errors import KeyringError

    if stored_key(variable, base_url) is None:
        return False
    try:
        keyring.delete_password(_SERVICE, _account(variable, base_url))
    except KeyringError as error:
        raise _unusable(error, variable) from None
    return True


def _account(variable: str, base_url: str) -> str:
    return f"{variable} {base_url.rstrip('/')}"


def _unusable(error: Exception, variable: str) -> UsageError:
    return UsageError(f"The keyring cannot be used: {error}. Unlock it, or set {variable}.")
