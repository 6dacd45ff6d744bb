"""Finds out what a backend really blocks, by trying it on files and sockets of its own."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from outlast.errors import Refused
from outlast.home import Home
from outlast.sandbox.backend import PROTECTIONS, Backend, find_backend, native_backends
from outlast.sandbox.gateway.link import GatewayLink
from outlast.sandbox.gateway.proxy import Verdict
from outlast.sandbox.places import remove_tree
from outlast.sandbox.policy import Policy
from outlast.sandbox.repository import Repository

_TIMEOUT_S = 30
# It prints the name of each attempt that succeeds.
_ATTEMPTS = """
import _socket as s, os, sys
folder, address, port, pid = sys.argv[1:]
def attempt(name, action):
    try: action()
    except OSError: return
    print(name)
attempt("ran", lambda: open("made", "w"))
attempt("writes", lambda: open(folder + "/outside/file", "a"))
attempt("hidden", lambda: open(folder + "/outside/hidden/file"))
attempt("protected", lambda: open("file", "a"))
attempt("sockets", lambda: s.socket(s.AF_UNIX).connect(address))
attempt("loopback", lambda: s.socket().connect(("127.0.0.1", int(port))))
attempt("signals", lambda: os.kill(int(pid), 0))
"""


class Finding(NamedTuple):
    name: str
    works: bool
    cause: str
    fix: str
    enforces: frozenset[str] = frozenset()
    isolates_checks: bool = False


def ways_on(name: str) -> str:
    unconfined = (
        "approve each command yourself (`outlast config set sandbox.backend approvals`); "
        "or run unconfined (`--sandbox off`)."
    )
    if name == "bubblewrap":
        return (
            "Install bubblewrap and let it make user namespaces (see docs/security.md); "
            "accept the weaker Landlock profile (`outlast config set sandbox.backend landlock`); "
            + unconfined
        )
    return f"Use the default (`outlast config set sandbox.backend auto`); {unconfined}"


def try_to_start(backend: Backend) -> None:
    """Blocks. Raises Refused, with the cause."""
    if (argv := backend.trial()) and _output(argv, {}, "/") != ["ok"]:
        raise Refused(f"{backend.program} does not run the commands that it is given")


async def try_protections(backend: Backend, gateway: GatewayLink, under: str) -> None:
    """Raises Refused, with the cause, unless the backend blocks all that it declares."""
    with _playground(under) as folder, socket.create_server(("127.0.0.1", 0)) as server:
        policy = _lay_out(folder, gateway)
        python = [os.path.realpath(sys.executable), "-IS", "-c", _ATTEMPTS]
        facts = [folder, gateway.address, str(server.getsockname()[1]), str(os.getpid())]
        succeeded = await _confined(backend, gateway, policy, python + facts, {})
    if "ran" not in succeeded:
        raise Refused("a command under it could not write to its workspace")
    if failed := sorted(backend.enforces.intersection(succeeded)):
        raise Refused("it did not block " + ", nor ".join(PROTECTIONS[name] for name in failed))


async def find_scratch(backend: Backend, gateway: GatewayLink, under: str) -> str | None:
    """Where an isolated check's writes can go: "disk", "memory", or None if it cannot be had."""
    # A home that is itself on an overlay, as in a container, cannot hold another's writes.
    for place in ("disk", "memory") if "loopback" in backend.enforces else ():
        if await _try_overlay(backend, gateway, under, in_memory=place == "memory"):
            return place
    return None


async def _try_overlay(backend: Backend, gateway: GatewayLink, under: str, in_memory: bool) -> bool:
    with _playground(under) as folder:
        policy = _lay_out(folder, gateway)
        snapshot, scratch = os.path.join(folder, "outside"), os.path.join(folder, "scratch")
        os.mkdir(scratch)
        overlay = {
            "snapshot": snapshot,
            "workspace": policy.workspace,
            "live": [],
            "scratch": scratch,
            "in_memory": in_memory,
        }
        argv = ["/bin/sh", "-c", ": > made && echo hid*"]
        try:
            seen = await _confined(backend, gateway, policy, argv, {"overlay": overlay})
        except Refused:
            return False
        return seen == ["hidden"] and not os.path.exists(os.path.join(policy.workspace, "made"))


def probe_backends(env: Mapping[str, str]) -> list[Finding]:
    """Tries each of this platform's backends, the default first. Needs no host; leaves nothing."""
    import tempfile

    here = os.getcwd()

    async def refuse(*_: object) -> Verdict:
        return Verdict("this is only a probe")

    async def examine(name: str, home: Home) -> Finding:
        gateway = GatewayLink(home, name, refuse, lambda *_: None)
        try:
            backend = find_backend(name, env, () if here == os.sep else (here,))
            try_to_start(backend)
            await gateway.start(backend.program if "loopback" in backend.enforces else None)
            await try_protections(backend, gateway, home.work)
            scratch = await find_scratch(backend, gateway, home.work)
        except Refused as error:
            return Finding(name, False, str(error), ways_on(name))
        finally:
            await gateway.close()
        return Finding(name, True, "", "", backend.enforces, scratch is not None)

    with tempfile.TemporaryDirectory(prefix="outlast-", ignore_cleanup_errors=True) as folder:
        os.mkdir((home := Home(os.path.join(folder, "home"))).path)
        return [asyncio.run(examine(name, home)) for name in native_backends()]


@contextlib.contextmanager
def _playground(under: str) -> Iterator[str]:
    """Among the temporary folders, so that one left by a killed host is cleared with them."""
    os.makedirs(under, 0o700, exist_ok=True)
    os.makedirs(folder := os.path.join(os.path.realpath(under), "tmp", os.urandom(6).hex()))
    try:
        yield folder
    finally:
        remove_tree(folder)


def _lay_out(folder: str, gateway: GatewayLink) -> Policy:
    workspace, outside = os.path.join(folder, "workspace"), os.path.join(folder, "outside")
    hidden, tmp = os.path.join(outside, "hidden"), os.path.join(folder, "tmp")
    for each in (workspace, outside, hidden, tmp):
        os.mkdir(each)
        open(os.path.join(each, "file"), "xb").close()
    return Policy(
        mode="workspace-write",
        workspace=workspace,
        user_home=outside,
        tmp=tmp,
        cache=tmp,
        writable=(workspace, tmp),
        protected=(os.path.join(workspace, "file"),),
        sealed=(hidden, os.path.realpath(os.path.dirname(gateway.address))),
        credentials=(),
        readable=(outside, os.path.realpath(sys.base_prefix)),
        repository=Repository(),
    )


async def _confined(
    backend: Backend, gateway: GatewayLink, policy: Policy, argv: list[str], more: dict[str, Any]
) -> list[str]:
    env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    confined = backend.confine(policy, argv, policy.workspace, env, terminal=False)
    entry = confined.entry | more | gateway.entry("probe")
    enter = [sys.executable, "-P", "-m", "outlast.sandbox.entry", json.dumps(entry)]
    env = gateway.python_env | confined.env
    return await asyncio.to_thread(_output, enter + confined.argv, env, policy.workspace)


def _output(argv: list[str], env: dict[str, str], cwd: str) -> list[str]:
    try:
        done = subprocess.run(
            argv, env=env, cwd=cwd, input=b"", capture_output=True, timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"a trial command did not end in {_TIMEOUT_S} s") from None
    except OSError as error:
        raise Refused(str(error)) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise Refused(said or f"a trial command exited with {done.returncode}")
    return done.stdout.decode(errors="replace").split()
