from collections.abc import Mapping
from typing import Protocol


class Shell(Protocol):
    @property
    def name(self) -> str:
        """What the model is told, so that it writes the right syntax."""

    def argv(self, command: str) -> list[str]:
        """Runs the command without the user's start-up files. Its quotes reach the shell as they
        were written, its output is UTF-8, and the last program's exit code is the shell's."""

    def interactive_argv(self) -> list[str]:
        """Starts the shell at its prompt, for a terminal."""


class Shells(Protocol):
    def choose_shell(self, preference: str | None, env: Mapping[str, str]) -> Shell:
        """The preferred shell (a name or a path), or else the best on the PATH of `env`. Raises
        UsageError if the preferred one is missing, and never substitutes another."""
