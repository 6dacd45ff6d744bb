"""PowerShell 7, else Windows PowerShell, else cmd. Git Bash on request."""

import os

from outlast.errors import UsageError
from outlast.process.shells.posix import PosixShell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from outlast.process.shells.contract import Shell

_POWERSHELL_NAMES = {
    "pwsh": "PowerShell 7",
    "powershell": "Windows PowerShell 5.1 (it has no && or ||; a double quote inside a program's "
    'argument must be written \\"; where scripts are disabled, call npm.cmd, not npm)',
}
_POWERSHELL_BEFORE = (
    "$ProgressPreference = 'SilentlyContinue'; $OutputEncoding = [Text.UTF8Encoding]::new($false); "
)
# Left alone, PowerShell turns every failing exit code into 1.
_POWERSHELL_AFTER = "\n\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }"
_ANSI_C_ESCAPES = {code: f"\\x{code:02x}" for code in b"\\'\"\r\n"}


class PowerShell:
    def __init__(self, program: str, name: str) -> None:
        self._program = program
        self.name = name

    def argv(self, command: str) -> list[str]:
        # Not -EncodedCommand, which makes errors come out as XML.
        script = _POWERSHELL_BEFORE + command + _POWERSHELL_AFTER
        return [self._program, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", script]

    def interactive_argv(self) -> list[str]:
        return [self._program, "-NoLogo"]


class Cmd:
    name = "cmd.exe (one line per command; only double quotes quote)"

    def __init__(self, program: str) -> None:
        self._program = program

    def argv(self, command: str) -> list[str]:
        return [self._program, "/d", "/s", "/c", command]

    def interactive_argv(self) -> list[str]:
        return [self._program]


class GitBash(PosixShell):
    def argv(self, command: str) -> list[str]:
        # MSYS splits its command line by rules of its own, which would halve a pair of backslashes.
        return super().argv(f"eval -- $'{command.translate(_ANSI_C_ESCAPES)}'")


def choose_shell(preference: str | None, env: Mapping[str, str]) -> Shell:
    path = {name.upper(): value for name, value in env.items()}.get("PATH", "")
    # A relative entry would let a repository supply the shell.
    folders = [folder for folder in path.replace('"', "").split(";") if os.path.isabs(folder)]
    folders.append(os.path.join(os.environ["SYSTEMROOT"], "System32"))
    for name in [preference] if preference else ["pwsh", "powershell", "cmd"]:
        if program := _find(name, folders):
            return _shell_at(program)
    raise UsageError(
        f"The shell {preference or 'cmd'!r} was not found. Install it, or choose pwsh, powershell, "
        "cmd, git-bash or a path: outlast config set shell pwsh"
    )


def _find(name: str, folders: list[str]) -> str | None:
    name = os.path.expanduser(name[:-4] if name.lower().endswith(".exe") else name)
    if name.lower() not in ("bash", "git-bash"):
        return _first_existing(os.path.join(folder, name + ".exe") for folder in folders)
    # Git puts only its `cmd` folder on PATH. The bash.exe that Windows supplies starts WSL.
    beside_git = [
        os.path.join(os.path.dirname(folder.rstrip("\\/")), "bin")
        for folder in folders
        if os.path.exists(os.path.join(folder, "git.exe"))
    ]
    return _first_existing(
        os.path.join(folder, "bash.exe")
        for folder in beside_git + folders
        if os.path.basename(folder.rstrip("\\/")).lower() not in ("system32", "windowsapps")
    )


def _first_existing(paths: Iterable[str]) -> str | None:
    # lexists: a Store app's alias is a reparse point that cannot be followed.
    return next(filter(os.path.lexists, paths), None)


def _shell_at(program: str) -> Shell:
    kind = os.path.basename(program)[:-4].lower()
    if kind in _POWERSHELL_NAMES:
        return PowerShell(program, _POWERSHELL_NAMES[kind])
    if kind == "cmd":
        return Cmd(program)
    return GitBash(program, "Git Bash") if kind == "bash" else PosixShell(program)
