"""The executables that a command names, with their hashes."""

import functools
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping

Toolchain = dict[str, str]  # real path -> SHA-256

_MOST_PROGRAMS = 16
_LAUNCHERS = frozenset({
    "env", "time", "timeout", "nice", "exec", "xargs", "uv", "npx", "poetry",
    "if", "then", "do", "!",
})  # fmt: skip
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"';&|()`<>])+|[;&|()`\n]""")


def resolve_toolchain(
    shell: str, command: str, cwd: str, env: Mapping[str, str], counts: Callable[[str], bool]
) -> Toolchain:
    """The shell, each program in command position, and their `#!` interpreters. Blocks."""
    folders = env.get("PATH", os.defpath).split(os.pathsep)
    search_path = os.pathsep.join(os.path.join(cwd, folder) for folder in folders)

    def find(name: str) -> str | None:
        return shutil.which(os.path.join(cwd, name) if "/" in name else name, path=search_path)

    found: Toolchain = {}
    pending = [shell, *_programs(command, find)]
    while pending and len(found) < _MOST_PROGRAMS:
        path = os.path.realpath(pending.pop(0))
        if path not in found and os.path.isfile(path) and counts(path):  # a FIFO would block
            try:
                status = os.stat(path)
                found[path], first_line = _read(path, status.st_ino, status.st_ctime_ns)
            except OSError:  # a program can be executable and yet unreadable
                found[path], first_line = "unreadable", ""
            if first_line.startswith("#!"):
                pending += _programs(first_line[2:], find)
    return found


def differences(before: Toolchain, after: Toolchain) -> str:
    return "; ".join(
        f"{path} was {before.get(path, 'not used')[:12]}, now {after.get(path, 'not used')[:12]}"
        for path in before | after
        if before.get(path) != after.get(path)
    )


def _programs(command: str, find: Callable[[str], str | None]) -> Iterator[str]:
    expected = True
    for word in _WORD.findall(command.replace("\0", ""))[:1000]:
        if word in ";&|()`\n":
            expected = True
        elif expected and not re.match(r"\w+=|-|\d|run$", word):
            name = re.sub("[\"']", "", word)
            if path := find(name):
                yield path
            expected = os.path.basename(name) in _LAUNCHERS


@functools.lru_cache(maxsize=256)
def _read(path: str, *_stamp: int) -> tuple[str, str]:
    with open(path, "rb") as file:
        first_line = file.readline(256).decode(errors="surrogateescape")
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest(), first_line
