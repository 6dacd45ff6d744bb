from typing import Literal, Protocol

State = Literal["held", "free", "unknown"]


class Lock(Protocol):
    def release(self) -> None:
        """Let go; a second call does nothing. In a forked child it drops only the child's share."""

    def fileno(self) -> int: ...


class Locks(Protocol):
    """An exclusive lock on a file.

    The system releases it when the holder dies, and not while the holder is merely paused. It is
    not inherited by programs that the holder starts. The file is never deleted, since deleting it
    on release would admit two holders.
    """

    def acquire(self, path: str) -> Lock | None:
        """Take the lock, creating the file. None means that another holder has it, never that a
        probe was looking. Two acquisitions in one process exclude each other too."""

    def probe(self, path: str) -> State:
        """Look without creating anything. A missing file is free; one that cannot be examined is
        unknown. Probes do not mistake each other for holders."""
