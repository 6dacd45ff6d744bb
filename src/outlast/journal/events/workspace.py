"""What happens to a workspace. The bytes, and every path, are in the workspace's store."""

from outlast.journal.events.base import Event


class Changed(Event):
    """A revision of the accepted tree. The user's own edits belong to no session."""

    root: str
    revision: int
    tree: str
    kind: str  # see `Kind` in workspace/versions.py
    paths: tuple[str, ...] = ()  # the first few
    count: int = 0
    call: str = ""
    notes: tuple[str, ...] = ()  # for the result of the command that made it

    def lookup_key(self) -> str:
        return f"changed:{self.root}"


class Guarded(Event):
    """Where HEAD and the stash stood as a command began beside sessions that were mid-turn."""

    call: str
    positions: dict[str, str]

    def lookup_key(self) -> str:
        return f"guarded:{self.call}"
