"""A session's network exists while its commands do, and for a moment between them."""

import contextlib
import functools
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from outlast.sandbox.gateway import sockets
from outlast.sandbox.gateway.proxy import Proxy
from outlast.sandbox.gateway.questions import HostLine

assert sys.platform != "win32"

if sys.platform == "linux":
    from outlast.sandbox.gateway.loopback import Loopback
    from outlast.sandbox.linux import namespaces, seccomp

_LINGER_S = 10
# The kernel tells nobody of a new listening port, so a network in use is looked at, ever less.
_FIRST_LOOK_S, _SLOWEST_LOOK_S = 0.1, 1.0


class Network:
    """The machine's own loopback, with a proxy port for this session."""

    def __init__(self, listener: socket.socket) -> None:
        self.proxy_listener = listener
        self.holders = 0
        self.used = threading.Event()

    def admit(self, child: socket.socket, request: dict[str, Any]) -> None:
        """Lets a command in, and returns when it and all its descendants have gone."""
        child.sendall(b"{}\n")  # no namespaces to enter
        _, descriptors, _, _ = socket.recv_fds(child, 1, 1)
        if sys.platform == "linux" and descriptors:
            with open(descriptors[0], "rb", buffering=0) as listener:
                seccomp.supervise(listener.fileno())
        else:
            _drain(child)

    def look(self) -> None:
        pass

    def ports(self) -> list[tuple[int, int]]:
        return []

    def close(self) -> None:
        sockets.close(self.proxy_listener)


if sys.platform == "linux":

    class PrivateNetwork(Network):
        def __init__(self, user_namespace: int | None) -> None:
            self._loopback = Loopback(user_namespace)
            super().__init__(self._loopback.proxy_listener)

        def admit(self, child: socket.socket, request: dict[str, Any]) -> None:
            self._loopback.admit(child, request["granted_ports"])
            _drain(child)

        def look(self) -> None:
            self._loopback.look()

        def ports(self) -> list[tuple[int, int]]:
            return self._loopback.ports()

        def close(self) -> None:
            self._loopback.close()
            super().close()


def _drain(child: socket.socket) -> None:
    while child.recv(4096):
        pass


class Networks:
    def __init__(self, host: HostLine, bwrap: str | None) -> None:
        self._host = host
        self._private = bwrap is not None
        self.changed = threading.Condition()
        self._by_session: dict[str, Network] = {}
        if sys.platform == "linux" and bwrap is not None:
            self._user_namespace = namespaces.gain_rights(bwrap)

    def in_use(self) -> bool:
        return any(network.holders for network in self._by_session.values())

    @contextlib.contextmanager
    def hold(self, session: str, proxy_port: int = 0) -> Iterator[Network]:
        with self.changed:
            network = self._by_session.get(session) or self._create(session, proxy_port)
            network.holders += 1
            network.used.set()
        try:
            yield network
        finally:
            with self.changed:
                network.holders -= 1
                if not network.holders:
                    self._host.withdraw(session)
                    self.changed.notify_all()

    def ports(self, session: str) -> list[tuple[int, int]]:
        with self.changed:
            network = self._by_session.get(session)
            return network.ports() if network else []

    def _create(self, session: str, proxy_port: int) -> Network:
        network: Network
        if sys.platform == "linux" and self._private:
            network = PrivateNetwork(self._user_namespace)
        else:
            network = Network(sockets.listen(socket.socket(), proxy_port))
        proxy = Proxy(
            functools.partial(self._host.ask, session),
            lambda text: self._host.send({"blocked": text, "session": session}),
        )
        sockets.serve(network.proxy_listener, proxy.handle)
        sockets.spawn(self._tend, session, network)
        self._by_session[session] = network
        return network

    def _tend(self, session: str, network: Network) -> None:
        pause_s = _FIRST_LOOK_S
        while True:
            network.used.clear()
            time.sleep(pause_s)
            in_use = network.holders
            with contextlib.suppress(OSError):  # out of descriptors: the next look may do better
                network.look()
            if network.used.wait(0 if in_use else _LINGER_S):
                pause_s = _FIRST_LOOK_S
            elif in_use:
                pause_s = min(pause_s * 1.2, _SLOWEST_LOOK_S)
            else:
                with self.changed:
                    if not network.used.is_set():
                        del self._by_session[session]
                        network.close()
                        return
