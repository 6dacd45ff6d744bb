def prepare() -> None:
    """They already behave so."""
