from typing import Protocol


class Watcher(Protocol):
    """Says where a workspace may have changed. It may say too much, and never too little.

    One thread at a time uses it.
    """

    def __init__(self, root: str) -> None: ...

    def watch(self, folder: str) -> None:
        """Cover the folder's own entries from now on. Call this before listing it."""

    def drain(self) -> set[str] | None:
        """The paths touched since the last drain, at once, or None for "look everywhere".

        Whatever a process did before this call is included. A path that is a folder stands for
        all that lies beneath it.
        """

    def close(self) -> None: ...
