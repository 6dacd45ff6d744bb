import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol


class Child(Protocol):
    @property
    def pid(self) -> int:
        """The interpreter's own pid, not that of a launcher in front of it."""

    def poll(self) -> int | None:
        """The exit code, or None while it runs."""


class Daemons(Protocol):
    """Outlast's own long-lived processes."""

    def launch(
        self,
        module: str,
        args: Sequence[str],
        *,
        log_path: str,
        env: Mapping[str, str],
        capsule: bytes = b"",
    ) -> Child:
        """Run `python -P -m module`, detached: it survives its parent, its parent's terminal and a
        Ctrl-C there, shows no window, holds none of its parent's pipes and no workspace as its
        working folder. Its output is appended to the log. The capsule reaches it on an inherited
        pipe, so that it is in no argv, environment or file."""

    def read_capsule(self) -> bytes:
        """In the launched process: the capsule, once. Later calls give b""."""

    def is_tied_to_parent(self) -> bool:
        """In the launched process: whether it could not be detached, and will be killed when
        whatever ran its parent closes."""

    def on_stop_signal(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
        """Run the callback on the loop when the system or a person asks this process to stop."""
