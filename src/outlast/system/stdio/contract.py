from typing import Protocol


class Stdio(Protocol):
    def prepare(self) -> None:
        """Call it before using `sys.stdin`, `sys.stdout` or `sys.stderr`. Afterwards `isatty` is
        true only of a terminal, which shows VT colours; and writing to a pipe whose reader has
        gone raises BrokenPipeError."""
