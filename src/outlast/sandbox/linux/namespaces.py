"""Private loopbacks. A network namespace belongs to a thread, so short threads do the visiting."""

import fcntl
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable

from outlast.sandbox.linux import kernel

assert sys.platform == "linux"

_SYS_ADMIN = 1 << 21
_SET_INTERFACE_FLAGS, _UP, _NAMESPACE_OF_SOCKET = 0x8914, 1, 0x894C
_LISTENING = "0A"


def gain_rights(bwrap: str) -> int | None:
    """Enters a user namespace, unless this process can do without. Call it before any thread.

    bubblewrap makes it, because AppArmor may allow that program alone to.
    """
    with open("/proc/self/status", encoding="utf-8") as status:
        if any(s.startswith("CapEff:") and int(s[7:], 16) & _SYS_ADMIN for s in status):
            return None
    ours, its = socket.socketpair()
    command = [bwrap, "--unshare-user", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read _"]
    streams = [(os.POSIX_SPAWN_DUP2, its.fileno(), number) for number in (0, 1, 2)]
    with its:
        child = os.posix_spawn(bwrap, command, {}, file_actions=streams)
    with ours, ours.makefile(encoding="utf-8", errors="replace") as lines:
        said = lines.readline().strip()
        user = os.open(f"/proc/{said}/ns/user", os.O_RDONLY) if said.isdigit() else None
    os.waitpid(child, 0)
    if user is None:
        raise OSError(said or "bwrap made no user namespace")
    os.setns(user, os.CLONE_NEWUSER)
    return user


def create() -> socket.socket:
    """A socket in a new network with only a loopback. The network lasts as long as it does."""

    def inside() -> socket.socket:
        os.unshare(os.CLONE_NEWNET)
        anchor = socket.socket()
        fcntl.ioctl(anchor, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        return anchor

    return _on_own_thread(inside)


def descriptor(anchor: socket.socket) -> int:
    return kernel.call("ioctl", anchor.fileno(), _NAMESPACE_OF_SOCKET)


def visit[T](anchor: socket.socket, action: Callable[[], T]) -> T:
    def inside() -> T:
        namespace = descriptor(anchor)
        try:
            os.setns(namespace, os.CLONE_NEWNET)
        finally:
            os.close(namespace)
        return action()

    return _on_own_thread(inside)


def count_sockets() -> int:
    """The TCP sockets of this thread's network. Far cheaper than listing them."""
    rows = (line.split() for name in ("sockstat", "sockstat6") for line in _table(name))
    return sum(int(row[2]) for row in rows if row[0] in ("TCP:", "TCP6:"))


def listening() -> dict[int, str]:
    """For each port that listens in this thread's network, an address at which it answers."""
    found = {}
    for name, family, default in (
        ("tcp6", socket.AF_INET6, "::1"),
        ("tcp", socket.AF_INET, "127.0.0.1"),
    ):
        for row in map(str.split, _table(name)):
            if row[3] == _LISTENING:
                address, port = row[1].split(":")
                words = [int(address[at : at + 8], 16) for at in range(0, len(address), 8)]
                packed = struct.pack(f"{len(words)}I", *words)
                found[int(port, 16)] = socket.inet_ntop(family, packed) if any(words) else default
    return found


def _table(name: str) -> list[str]:
    try:
        with open(f"/proc/thread-self/net/{name}", encoding="utf-8") as table:
            return table.readlines()
    except FileNotFoundError:  # a kernel without IPv6
        return []


def _on_own_thread[T](action: Callable[[], T]) -> T:
    results: list[T] = []
    errors: list[OSError] = []

    def run() -> None:
        try:
            results.append(action())
        except OSError as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    if errors:
        raise errors[0]
    return results[0]
