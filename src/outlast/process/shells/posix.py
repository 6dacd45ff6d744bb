"""bash where there is one, else sh."""

import functools
import os

from outlast.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_WITHOUT_START_UP_FILES = {"bash": ["--noprofile", "--norc"], "zsh": ["-f"], "fish": ["-N"]}


class PosixShell:
    def __init__(self, program: str, name: str | None = None) -> None:
        self.program = program
        self._kind = os.path.splitext(os.path.basename(program))[0]
        self.name = name or self._kind

    def argv(self, command: str) -> list[str]:
        # The space keeps a command that starts with a dash from being read as an option.
        script = " " + command if command.startswith(("-", "+")) else command
        return [self.program, *_WITHOUT_START_UP_FILES.get(self._kind, []), "-c", script]

    def interactive_argv(self) -> list[str]:
        return [self.program]


def choose_shell(preference: str | None, env: Mapping[str, str]) -> PosixShell:
    """As a shell does with its commands, it remembers what it found for as long as that exists."""
    wanted = (preference, env.get("PATH", ""))
    shell = _find(*wanted)
    if not os.access(shell.program, os.X_OK):
        _find.cache_clear()
        return _find(*wanted)
    return shell


@functools.lru_cache(maxsize=64)
def _find(preference: str | None, path: str) -> PosixShell:
    import shutil

    # A relative entry would let a repository supply the shell.
    folders = [*filter(os.path.isabs, path.split(os.pathsep)), "/bin", "/usr/bin"]
    for name in [preference] if preference else ["bash", "sh"]:
        if program := shutil.which(os.path.expanduser(name), path=os.pathsep.join(folders)):
            return PosixShell(program)
    raise UsageError(
        f"The shell {preference or 'sh'!r} is not on PATH. "
        "Install it, or choose another: outlast config set shell bash"
    )
