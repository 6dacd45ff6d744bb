"""A session's private loopback, and the ports that cross between it and the machine's."""

import contextlib
import functools
import json
import os
import socket
import sys
import threading

from outlast.sandbox.gateway import PRIVATE_PROXY_PORT, sockets
from outlast.sandbox.linux import namespaces

assert sys.platform == "linux"

_PORT_LIMIT = 32
_SCAN_EVERY = 5  # looks; one server can replace another with no change in the count of sockets


class Loopback:
    def __init__(self, user_namespace: int | None) -> None:
        self.proxy_listener = sockets.listen(namespaces.create(), PRIVATE_PROXY_PORT)
        self._network = namespaces.descriptor(self.proxy_listener)
        held = {"user": user_namespace, "net": self._network}
        paths = {kind: f"/proc/{os.getpid()}/fd/{n}" for kind, n in held.items() if n is not None}
        self._directions = json.dumps(paths).encode() + b"\n"
        self._lock = threading.Lock()
        self._shown: dict[int, socket.socket] = {}  # its servers, as the user reaches them
        self._granted: dict[int, socket.socket] = {}  # the user's servers, as it reaches them
        self._counted, self._looks = 0, 0

    def admit(self, child: socket.socket, granted_ports: list[int]) -> None:
        with self._lock:
            for port in self._granted.keys() - granted_ports:
                sockets.close(self._granted.pop(port))
            for port in set(granted_ports) - self._granted.keys():
                with contextlib.suppress(OSError):  # the session has its own server there
                    self._granted[port] = listener = sockets.listen(self._socket(), port)
                    sockets.serve(listener, functools.partial(_carry_out, port))
        child.sendall(self._directions)

    def look(self) -> None:
        count = namespaces.visit(self.proxy_listener, namespaces.count_sockets)
        self._looks += 1
        has_own = count > 1 + len(self._granted)
        is_due = count != self._counted or self._looks % _SCAN_EVERY == 0
        self._counted = count
        if is_due and (has_own or self._shown):  # a listing walks the whole machine's table
            self.ports()

    def ports(self) -> list[tuple[int, int]]:
        """Opens each of its ports to the user: at the same number, if that is free."""
        with self._lock:
            found = namespaces.visit(self.proxy_listener, namespaces.listening)
            wanted = sorted(found.keys() - {PRIVATE_PROXY_PORT, *self._granted})[:_PORT_LIMIT]
            for port in self._shown.keys() - wanted:
                sockets.close(self._shown.pop(port))
            for port in set(wanted) - self._shown.keys():
                try:
                    listener = sockets.listen(socket.socket(), port)
                except OSError:
                    listener = sockets.listen(socket.socket(), 0)
                self._shown[port] = listener
                sockets.serve(listener, functools.partial(self._carry_in, found[port], port))
            return [(port, self._shown[port].getsockname()[1]) for port in wanted]

    def close(self) -> None:
        with self._lock:
            for listener in (*self._shown.values(), *self._granted.values()):
                sockets.close(listener)
        os.close(self._network)

    def _socket(self, family: int = socket.AF_INET) -> socket.socket:
        return namespaces.visit(self.proxy_listener, lambda: socket.socket(family))

    def _carry_in(self, address: str, port: int, client: socket.socket) -> None:
        with self._socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as server:
            server.connect((address, port))
            sockets.relay(client, server)


def _carry_out(port: int, client: socket.socket) -> None:
    with socket.create_connection(("localhost", port)) as server:
        sockets.relay(client, server)
