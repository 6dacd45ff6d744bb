import re

from msgspec import Struct


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, kw_only=True, omit_defaults=True, tag=_snake_case):
    """A fact. The journal fills in these three fields; nothing changes it afterwards."""

    seq: int = 0
    session: str = ""  # empty for the host's own events
    time: float = 0

    def lookup_key(self) -> str | None:
        """What `Journal.read(key=...)` finds it by, across sessions."""
        return None


def type_name(kind: type[Event]) -> str:
    return str(kind.__struct_config__.tag)
