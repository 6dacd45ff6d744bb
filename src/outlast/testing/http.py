"""Just enough HTTP/1.1 to stream, and to break a stream on purpose. One thread per connection."""

import contextlib
import itertools
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any


class Connection:
    def __init__(self, peer: socket.socket, number: int) -> None:
        with contextlib.suppress(OSError):  # macOS refuses once the client has reset
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.number = number
        self.closed = False
        self.socket = peer
        self.reader = peer.makefile("rb")

    def read(self) -> tuple[str, dict[str, str], bytes] | None:
        """The next request's path, headers and body, or None once the client has left."""
        start = self.reader.readline().split()
        if len(start) != 3 or self.closed:
            return None
        headers = {}
        while line := self.reader.readline().strip():
            name, _, value = line.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
        size_bytes = int(headers.get("content-length", 0))
        body = self.reader.read(size_bytes)
        path = start[1].decode("latin-1").partition("?")[0]
        return (path, headers, body) if len(body) == size_bytes else None

    def close(self) -> None:
        """From any thread. A read that is already waiting may still get bytes: hence the flag."""
        self.closed = True
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


def head(status: int, headers: Mapping[str, str]) -> bytes:
    fields = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
    fields |= {name.lower(): value for name, value in headers.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode("latin-1")


def chunk(data: bytes) -> bytes:
    """An empty chunk ends the response."""
    return b"%x\r\n%b\r\n" % (len(data), data)


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]
        self.stopping = threading.Event()
        self.crashes: list[BaseException] = []
        self._serve = serve
        self._numbers = itertools.count()
        self._connections: set[Connection] = set()
        self._thread = threading.Thread(target=self._accept, name="scripted-model", daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self.stopping.is_set():
            self.handle_request()

    def finish_request(self, request: Any, client_address: Any) -> None:
        connection = Connection(request, next(self._numbers))
        self._connections.add(connection)
        try:
            with contextlib.suppress(ConnectionError), connection.reader:
                self._serve(connection)
        finally:
            self._connections.discard(connection)

    def handle_error(self, request: Any, client_address: Any) -> None:
        self.note_crash()

    def note_crash(self) -> None:
        """Keeps the exception that is being raised, if there is one."""
        crash = sys.exception()
        if crash and not self.stopping.is_set():
            self.crashes.append(crash)

    def disconnect(self) -> None:
        for connection in list(self._connections):
            connection.close()

    def stop(self) -> None:
        self.stopping.set()
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the accepting thread
        self._thread.join()
        self.server_close()
        self.disconnect()
