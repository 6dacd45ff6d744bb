"""What is done to a command's own process between fork and exec. The keeper imports this.

`python -m outlast.sandbox.entry ENTRY COMMAND...` does the same with no keeper, for the probe.
"""

from __future__ import annotations

import _socket
import json
import os
import sys

from outlast.sandbox.gateway import HOLD_FD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

assert sys.platform != "win32"

if sys.platform == "linux":
    from outlast.sandbox.linux import confinement


def enter(entry: dict[str, Any]) -> None:
    """Raises OSError if any part cannot be had, and then the command must not be run."""
    gateway = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        gateway.connect(entry["gateway"])
    except OSError as error:
        raise OSError(error.errno, "the sandbox's gateway is not running") from None
    gateway.sendall(json.dumps(entry["join"]).encode() + b"\n")
    reply, rights, _, _ = gateway.recvmsg(4096, _socket.CMSG_SPACE(8))
    if reply != b"\n":
        cause = reply.decode(errors="replace").strip() or "the gateway ended"
        raise OSError(f"the sandbox's network could not be made: {cause}")
    if sys.platform == "linux":
        namespaces = memoryview(rights[0][2]).cast("i").tolist() if rights else []
        confinement.apply(entry, namespaces, gateway)
    if (held := gateway.detach()) != HOLD_FD:
        os.dup2(held, HOLD_FD)
        os.close(held)
    os.set_inheritable(HOLD_FD, True)


if __name__ == "__main__":
    try:
        enter(json.loads(sys.argv[1]))
        os.execv(sys.argv[2], sys.argv[2:])
    except OSError as error:
        sys.exit(str(error))
