"""From an argv to the one string that Windows gives a program. Pure, but for finding the file."""

import errno
import ntpath
import os
from collections.abc import Mapping, Sequence
from subprocess import list2cmdline

_RUNNABLE = (".com", ".exe", ".bat", ".cmd")
_LIMIT_CHARACTERS = 32766
_CMD_LIMIT_CHARACTERS = 8191


def find_program(name: str, cwd: str, path: str) -> str:
    """Like a POSIX shell, and unlike CreateProcess, a bare name is sought on this PATH only."""
    folders = [""] if ntpath.dirname(name) else filter(None, path.replace('"', "").split(";"))
    suffixes = ("",) if name.lower().endswith(_RUNNABLE) else _RUNNABLE
    for folder in folders:
        for suffix in suffixes:
            candidate = os.path.abspath(os.path.join(cwd, folder, name + suffix))
            # lexists: a Store app's alias is a reparse point that cannot be followed.
            if os.path.lexists(candidate) and not os.path.isdir(candidate):
                return candidate
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def command_line(program: str, args: Sequence[str], cmd: str) -> tuple[str, str]:
    """The file to run and its command line. `cmd` is the path of cmd.exe, which runs scripts."""
    if any("\0" in arg for arg in args):
        raise OSError(errno.EINVAL, "An argument holds a NUL character")
    if program.lower().endswith((".bat", ".cmd")):
        script = " ".join(map(_quote_for_script, [program, *args]))
        return cmd, _for_cmd([cmd, "/d", "/e:on", "/v:off", "/s", "/c"], script)
    if ntpath.basename(program).lower() == "cmd.exe" and list(args[-3:-1]) == ["/s", "/c"]:
        return program, _for_cmd([program, *args[:-1]], args[-1])
    return program, _within(_LIMIT_CHARACTERS, list2cmdline([program, *args]))


def environment_block(env: Mapping[str, str]) -> str:
    """Sorted, and with one spelling of each name, as CreateProcess requires."""
    by_name = {name.upper(): f"{name}={value}\0" for name, value in env.items()}
    return "".join(by_name[name] for name in sorted(by_name)) + "\0"


def _for_cmd(argv: list[str], script: str) -> str:
    """With /s, cmd strips the outer quotes and takes the rest as written. It has no `\\"`."""
    script = script.strip()
    if "\n" in script or "\r" in script:
        raise OSError(errno.EINVAL, "cmd.exe would ignore all but the first line; use && instead")
    return _within(_CMD_LIMIT_CHARACTERS, f'{list2cmdline(argv)} "{script}"')


def _quote_for_script(arg: str) -> str:
    if arg and all(character.isalnum() or character in "#$*+-./:?@\\_" for character in arg):
        return arg
    # The script passes its arguments on to a program, for which backslashes escape a quote.
    pieces = (piece + "\\" * (len(piece) - len(piece.rstrip("\\"))) for piece in arg.split('"'))
    # cmd expands %NAME% even in quotes. An empty substring of %cd% after each % breaks the name.
    return '"' + '""'.join(pieces).replace("%", "%%cd:~,%") + '"'


def _within(limit: int, line: str) -> str:
    if len(line) > limit:
        raise OSError(errno.E2BIG, f"The command is over {limit} characters; put it in a file")
    return line
