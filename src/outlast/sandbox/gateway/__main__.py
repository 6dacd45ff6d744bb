"""`python -m outlast.sandbox.gateway ADDRESS [BWRAP]`. With BWRAP, loopbacks are private.

A connection's first line says who it is: the host, or a command that is about to start.
"""

import contextlib
import json
import os
import resource
import socket
import sys
import threading
from typing import Any, BinaryIO

from outlast.sandbox.gateway import sockets
from outlast.sandbox.gateway.proxy import Verdict
from outlast.sandbox.gateway.questions import HostLine
from outlast.system import disk, locks

assert sys.platform != "win32"

from outlast.sandbox.gateway.networks import Networks  # noqa: E402

# A dead host's last command may still be on its way, and the next host will want this process.
_ORPHAN_WAIT_S = 5
_REQUEST_LIMIT_BYTES = 1 << 16
_DESCRIPTORS_WANTED = 8192


class Gateway:
    def __init__(self, bwrap: str | None) -> None:
        self._host = HostLine()
        self._networks = Networks(self._host, bwrap)
        self._dismissed = False

    def handle(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as lines:
            request = json.loads(lines.readline(_REQUEST_LIMIT_BYTES) or "{}")
            if "session" in request:
                self._serve_command(connection, request)
            elif "host" in request:
                self._serve_host(connection, lines)

    def wait_until_unwanted(self) -> None:
        changed = self._networks.changed
        with changed:
            while True:
                changed.wait_for(lambda: not self._wanted())
                if self._dismissed or not changed.wait_for(self._wanted, _ORPHAN_WAIT_S):
                    return

    def _wanted(self) -> bool:
        return self._host.connection is not None or self._networks.in_use()

    def _serve_command(self, connection: socket.socket, request: dict[str, Any]) -> None:
        try:
            with self._networks.hold(request["session"], request["proxy_port"]) as network:
                network.admit(connection, request)
        except OSError as error:
            connection.sendall(str(error).encode())

    def _serve_host(self, connection: socket.socket, lines: BinaryIO) -> None:
        with self._networks.changed:
            self._dismissed = False
            self._host.attach(connection)
            self._networks.changed.notify_all()
        try:
            for line in lines:
                if line.endswith(b"\n"):
                    self._obey(json.loads(line))
        finally:
            with self._networks.changed:
                self._host.detach(connection)
                self._networks.changed.notify_all()

    def _obey(self, message: dict[str, Any]) -> None:
        if "verdict" in message:
            self._host.answer(message["question"], Verdict(*message["verdict"]))
            return
        reply = {"id": message["id"], "result": None}
        try:
            match message["do"]:
                case "open":
                    with self._networks.hold(message["session"]) as network:
                        reply["result"] = network.proxy_listener.getsockname()[1]
                case "ports":
                    reply["result"] = self._networks.ports(message["session"])
                case "dismiss":
                    self._dismissed = True
        except OSError as error:
            reply["error"] = str(error)
        self._host.send(reply)


def main(address: str, bwrap: str | None = None) -> None:
    disk.make_private_folder(os.path.dirname(address))
    if (lock := locks.acquire(address + ".lock")) is None:
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS_WANTED:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _DESCRIPTORS_WANTED), hard))
    threading.stack_size(1 << 19)
    gateway = Gateway(bwrap)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(address)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(1024)
    sockets.serve(listener, gateway.handle)
    gateway.wait_until_unwanted()
    with contextlib.suppress(FileNotFoundError):
        os.unlink(address)
    lock.release()
    os._exit(0)  # its threads are blocked in calls that nothing else will end


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
