"""A command's way into its sandbox. The keeper imports this.

`python -m outlast.sandbox.entry ENTRY COMMAND...` does the same with no keeper, for the probe.
Each function raises OSError if any part cannot be had, and then the command must not be run.
"""

import _socket
import json
import os
import sys
import time

from outlast.sandbox.gateway import HOLD_FD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

assert sys.platform != "win32"

if sys.platform == "linux":
    from outlast.sandbox.linux import confinement

_REPLACEMENT_WAIT_S = 5  # for the host to replace a gateway that has just died


def needs_fork(entry: Mapping[str, Any]) -> bool:
    """Forking Python costs half as much as bubblewrap itself, so most commands do without."""
    return "launcher" not in entry or "overlay" in entry


def join(entry: Mapping[str, Any]) -> tuple[_socket.socket, list[str]]:
    """Without a fork: the socket that the command must get as HOLD_FD, and how its argv begins."""
    gateway, namespaces = _join(entry)
    return gateway, [*entry["launcher"], *(f"--{kind}={at}" for kind, at in namespaces.items())]


def enter(entry: Mapping[str, Any]) -> None:
    """In the command's own process, between fork and exec."""
    gateway, namespaces = _join(entry)
    if sys.platform == "linux":
        confinement.apply(entry, list(namespaces.values()), gateway)
    _hold(gateway)


def _join(entry: Mapping[str, Any]) -> tuple[_socket.socket, dict[str, str]]:
    deadline = time.monotonic() + _REPLACEMENT_WAIT_S
    while True:
        gateway = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            gateway.connect(entry["gateway"])
            gateway.sendall(json.dumps(entry["join"]).encode() + b"\n")
            reply = gateway.recv(4096)
        except OSError:
            reply = b""
        if reply.endswith(b"}\n"):
            return gateway, json.loads(reply)
        gateway.close()
        if reply or time.monotonic() > deadline:
            cause = reply.decode(errors="replace").strip() or "its gateway is not running"
            raise OSError(f"the sandbox's network could not be made: {cause}")
        time.sleep(0.01)


def _hold(gateway: _socket.socket) -> None:
    if (held := gateway.detach()) != HOLD_FD:
        os.dup2(held, HOLD_FD)
        os.close(held)
    os.set_inheritable(HOLD_FD, True)


def _run(entry: Mapping[str, Any], argv: list[str]) -> None:
    if needs_fork(entry):
        enter(entry)
    else:
        gateway, launcher = join(entry)
        _hold(gateway)
        argv = launcher + argv
    os.execv(argv[0], argv)


if __name__ == "__main__":
    try:
        _run(json.loads(sys.argv[1]), sys.argv[2:])
    except OSError as error:
        sys.exit(str(error))
