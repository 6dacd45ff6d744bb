"""The Linux half of `entry.enter`."""

import _signal  # type: ignore[import-not-found]
import _socket
import fcntl
import os
import sys
import termios

from outlast.sandbox.linux import overlay, ruleset, seccomp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

assert sys.platform == "linux"


def apply(entry: Mapping[str, Any], namespaces: list[str], gateway: _socket.socket) -> None:
    for path in namespaces:  # the user namespace first: it gives the right to the other
        descriptor = os.open(path, os.O_RDONLY)
        os.setns(descriptor)
        os.close(descriptor)
    if "overlay" in entry:
        overlay.lay(**entry["overlay"])
    if entry.get("release_terminal"):
        _release_terminal()
    if "landlock" in entry:
        ruleset.restrict(**entry["landlock"])
        listener = seccomp.install(allow_unix=entry["landlock"]["abi"] >= ruleset.UNIX_ABI)
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))
        gateway.sendmsg([b"\n"], [rights])
        os.close(listener)


def _release_terminal() -> None:
    # A session's leader that gives up its terminal is sent a hang-up.
    before = _signal.signal(_signal.SIGHUP, _signal.SIG_IGN)
    fcntl.ioctl(0, termios.TIOCNOTTY)
    _signal.signal(_signal.SIGHUP, before)
