"""Reads a command's output for signs of the sandbox, and names the path and the rule."""

import os
import re
from collections.abc import Iterable, Iterator

from outlast.sandbox.policy import REPLACED, Policy, deepest, spell_out

_READ_LIMIT_CHARACTERS = 16_000
_MOST_NAMED = 3
_REFUSED = ("read-only file system", "permission denied", "not permitted", "resource busy")
_ABSENT = "no such file or directory"
_REFUSED_AS_NODE_SAYS = f"{_ABSENT}, mkdir"  # when it cannot make the folders on the way
_NO_NETWORK = (
    "network is unreachable",
    "temporary failure in name resolution",
    "could not resolve host",
    "eai_again",
    "unknownhostexception",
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
                "program did not use. For git, use an https:// remote; for Node, set "
                "NODE_USE_ENV_PROXY=1."
            )
        elif re.search("failed to sign the data|couldn't load public key", lowered):
            notes.append(
                "Signing keys and their agents are hidden. Leave the commit to the user, or ask "
                "whether `--no-gpg-sign` will do."
            )
        elif policy.replaces_tmp and "cross-device link" in lowered:
            notes.append(
                "The workspace, /tmp and the cache are separate mounts, and a check cannot rename "
                "a folder that was there before it. Copy instead, or use `shell`."
            )
        elif "loopback" in enforces and re.search("connection refused|econnrefused", lowered):
            notes.append(
                "This session's localhost is private. To reach a server of the user's, set "
                "`grant` to localhost:PORT."
            )
        elif "signals" in enforces and re.search(r"kill.*(no such process|not permitted)", lowered):
            notes.append("A command can signal only its own children. Stop a job with `job`.")
    return "\n".join(f"[sandbox: {note}]" for note in notes)


def withheld(names: Iterable[str], output: str) -> str:
    """For a command that failed, and names a variable that it was not given."""
    output = output[-_READ_LIMIT_CHARACTERS:]
    missed = [n for n in names if n in output and re.search(rf"\b{re.escape(n)}\b", output)]
    return "\n".join(
        f"[sandbox: {name} is set, but withheld from commands as a secret. If it is needed, ask "
        "the user to add it to sandbox.pass_env.]"
        for name in missed[:_MOST_NAMED]
    )


def _denied_paths(policy: Policy, output: str) -> Iterator[str]:
    lines, judged = output.splitlines(), 0
    for number, line in enumerate(lines):
        lowered = line.lower()
        refused = any(sign in lowered for sign in (*_REFUSED, _REFUSED_AS_NODE_SAYS))
        if not refused and _ABSENT not in lowered:
            continue
        if (judged := judged + 1) > 20:
            return
        # Rust programs give the path first, and the cause some lines below.
        context = lines[max(number - 3, 0) : number + 1] if "os error" in lowered else [line]
        for named in _paths_in(context[::-1], policy):
            path = os.path.realpath(policy.locate(named))
            if not refused and (folder := _replacing(policy, named)):
                yield (
                    f"{named} exists, but commands have a {folder} of their own. `read` can see "
                    f"the user's. {policy.way_on(named)}"
                )
                break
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
                yield spell_out([name], policy.workspace, policy.user_home)[0]


def _replacing(policy: Policy, path: str) -> str:
    """The folder whose private stand-in keeps a command from seeing the user's path, or ""."""
    if not policy.replaces_tmp or not os.path.exists(path):
        return ""
    real, shown = os.path.realpath(path), (policy.user_home, *policy.writable, *policy.readable)
    if deepest(real, shown) or policy.read_rule(real):
        return ""
    private = policy.locate(real)
    return "" if private != real and os.path.lexists(private) else deepest(real, REPLACED)
