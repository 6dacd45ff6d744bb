"""Splits a command line into the commands that a remembered rule can cover.

It reads only what bash, PowerShell and cmd agree on. Anything else stays whole, and is covered
only by a rule for exactly that text. A pipeline is one command: its halves mean nothing apart.
"""

import re
from collections.abc import Collection

# Compiled when first used: its wide ranges take milliseconds, and most hosts never need it.
_TOKEN = r"""(?x)(?P<space>[ \t]+)
      | (?P<separator>&&|\|\||;|\n)
      | (?P<plumbing>[12]?>&[12]|\||>>?|<(?!<))
      | (?P<word>[A-Za-z0-9_+=:,./*?~-]+|'[^'"$`\\%^!&|<>\x00-\x1f\x7f-\U0010ffff]*'
                                       |"[^'"$`\\%^!\x00-\x1f\x7f-\U0010ffff]*")"""
# Each changes what the commands after it mean.
_STATEFUL = """
    . : alias bind builtin call case cd chdir command coproc declare do done elif else enable
    esac eval exec export fi for foreach function getopts hash if import-module ipmo let local
    mapfile nal new-alias noglob path pop-location popd printf push-location pushd read readarray
    readonly sal select set set-alias set-item set-location set-variable setlocal setopt shopt si
    sl source sv then time trap typeset ulimit umask unalias unset until while
"""
_PROGRAM = re.compile(r"[A-Za-z0-9_+./~-]+")


def split(command: str, shell: str) -> list[str] | None:
    """Its commands, with spacing made regular; or None if it must stay whole."""
    parts: list[list[str]] = [[]]
    text, position, after_word = command.strip(" \t\n"), 0, False
    while position < len(text):
        if (token := re.compile(_TOKEN).match(text, position)) is None:
            return None
        position = token.end()
        if token.lastgroup == "separator":
            if not after_word or (shell == "cmd" and token[0] in ";\n"):
                return None
            parts.append([])
            after_word = False
        elif token.lastgroup == "space":
            parts[-1].append(" ")
        else:
            parts[-1].append(token[0])
            after_word = token.lastgroup == "word" or "&" in token[0]
    commands = ["".join(part).strip() for part in parts]
    programs = [command.partition(" ")[0] for command in commands]
    plain = all(
        _PROGRAM.fullmatch(name) and name.lower() not in _STATEFUL.split() for name in programs
    )
    return commands if plain and after_word else None


def uncovered(
    command: str, shell: str, exact: Collection[str], prefixes: Collection[str]
) -> list[str]:
    """The rules that would have to be added before it could run without asking."""
    parts = split(command, shell)
    if parts is None:
        return [] if command in exact else [command]
    return [
        part
        for part in dict.fromkeys(parts)
        if part not in exact and not any(_extends(part, prefix) for prefix in prefixes)
    ]


def _extends(part: str, prefix: str) -> bool:
    """A prefix covers further arguments, but no pipe or redirection."""
    more = part.removeprefix(prefix).replace("2>&1", "")
    return (part + " ").startswith(prefix + " ") and not re.search("[|<>]", more)
