"""The user's own terminal, for as long as it is attached to one of the keeper's."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    class Console(Protocol):
        """Standard input and output as a raw terminal. Making one raises OSError if they are not.

        Between `enter` and `leave` every key, Ctrl-C included, is input, as UTF-8 and VT
        sequences, and output is shown as VT without translation. `leave` restores what was there.

        `read` blocks on the main thread until there is input. It returns b"" when the terminal is
        gone or once `interrupt` was called, from any thread. `on_resize` is called when the size
        changes, on any thread but never in the middle of the caller's own code. `write` may be
        called from another thread, and writes everything. `size` is columns, then rows.
        """

        def enter(self, on_resize: Callable[[], None]) -> None: ...
        def leave(self) -> None: ...
        def read(self) -> bytes: ...
        def interrupt(self) -> None: ...
        def write(self, data: bytes) -> None: ...
        def size(self) -> tuple[int, int]: ...

    class Lendable(Protocol):
        """A console that the keeper can open for itself, by the name and file system of `device`.

        After `stop_reading`, the console's `read` leaves keys alone and waits for the rest.
        """

        def device(self) -> tuple[str, int] | None: ...
        def stop_reading(self) -> None: ...


def open_console() -> Console:
    if sys.platform == "win32":
        from outlast.process.console.windows import WindowsConsole

        return WindowsConsole()
    elif sys.platform in ("linux", "darwin"):  # noqa: RET505 (mypy needs the branches)
        from outlast.process.console.posix import PosixConsole

        return PosixConsole()
    else:
        raise OSError(f"Outlast cannot drive a terminal on {sys.platform}")


def lendable(console: Console) -> Lendable | None:
    if sys.platform == "win32":
        return None
    else:  # noqa: RET505
        from outlast.process.console.posix import PosixConsole

        return console if isinstance(console, PosixConsole) else None
