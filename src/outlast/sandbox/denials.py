"""Reads a command's output for signs of the sandbox, and names the path and the rule."""

import os
import re
from collections.abc import Iterator

from outlast.sandbox.policy import Policy, spell_out

_READ_LIMIT_CHARACTERS = 16_000
_MOST_NAMED = 3
_REFUSED = ("read-only file system", "permission denied", "not permitted", "resource busy")
_ABSENT = "no such file or directory"
_NO_NETWORK = (
    "network is unreachable",
    "temporary failure in name resolution",
    "could not resolve host",
    "eai_again",
)
_QUOTED = re.compile(r"""['"`‘]([^'"`‘’]{1,1024})['"`’]""")
_BARE = re.compile(r"""[^\s'"`‘’:,()\[\]]+""")


def explain(policy: Policy, enforces: frozenset[str], output: str, exit_code: int | None) -> str:
    output = output[-_READ_LIMIT_CHARACTERS:]
    lowered, notes = output.lower(), []
    if any(sign in lowered for sign in (*_REFUSED, _ABSENT)):
        notes += list(dict.fromkeys(_denied_paths(policy, output)))[:_MOST_NAMED]
    if not notes and exit_code != 0:
        if _REFUSED[0] in lowered:
            notes.append(f"Writes are confined ({policy.mode}). `grant` can ask for one path.")
        elif any(sign in lowered for sign in _NO_NETWORK):
            notes.append(
                "Other hosts are reached only through the proxy in $HTTPS_PROXY, which this "
                "program did not use. For git, use an https:// remote."
            )
        elif "loopback" in enforces and re.search("connection refused|econnrefused", lowered):
            notes.append(
                "This session's localhost is private. To reach a server of the user's, set "
                "`grant` to localhost:PORT."
            )
        elif "signals" in enforces and re.search(r"kill.*(no such process|not permitted)", lowered):
            notes.append("A command can signal only its own children. Stop a job with `job`.")
    return "\n".join(f"[sandbox: {note}]" for note in notes)


def _denied_paths(policy: Policy, output: str) -> Iterator[str]:
    lines, judged = output.splitlines(), 0
    for number, line in enumerate(lines):
        lowered = line.lower()
        refused = any(sign in lowered for sign in _REFUSED)
        if not refused and _ABSENT not in lowered:
            continue
        if (judged := judged + 1) > 20:
            return
        # Rust programs give the path first, and the cause some lines below.
        context = lines[max(number - 3, 0) : number + 1] if "os error" in lowered else [line]
        for path in _paths_in(context[::-1], policy):
            if (rule := policy.read_rule(path)) and (refused or os.path.lexists(path)):
                yield f"{path} is hidden: {rule}. {policy.way_on(path)}"
                break
            if refused and (rule := policy.write_rule(path)):
                yield f"{path} cannot be written: {rule}. {policy.way_on(path)}"
                break


def _paths_in(lines: list[str], policy: Policy) -> Iterator[str]:
    for line in lines:
        fields = line[:2048].split(": ")
        # The first field is the program that complains, which is often a path itself.
        rest = ": ".join(fields[1:]) if len(fields) > 2 else line[:2048]
        subject = fields[-2] if len(fields) > 2 else ""
        whole = [subject] if subject.startswith("/") else []
        bare = [word for word in _BARE.findall(rest) if "/" in word]
        for name in (_QUOTED.findall(rest) or whole or bare or subject.split()[-1:])[:8]:
            if "\0" not in name:
                path = spell_out([name], policy.workspace, policy.user_home)[0]
                yield os.path.realpath(policy.locate(path))
