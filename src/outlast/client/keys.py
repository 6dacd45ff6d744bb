"""Keys in the OS keyring. Each is bound to a base URL, so it goes to no other server."""

from outlast.errors import UsageError

_SERVICE = "outlast"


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
    from keyring.errors import NoKeyringError

    cause = (
        "This machine has no keyring (on Linux, a Secret Service such as GNOME Keyring)"
        if isinstance(error, NoKeyringError)
        else f"The keyring cannot be used: {error}"
    )
    return UsageError(f"{cause}. Set {variable} in the environment instead.")
