"""Listening and relaying, with a thread per connection."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

_CHUNK_BYTES = 1 << 16
_CONNECTIONS_PER_LISTENER = 512
_THREADS_KEPT = 3


def spawn(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def listen(listener: socket.socket, port: int) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(128)
    except OSError:
        listener.close()
        raise
    return listener


def serve(listener: socket.socket, handle: Callable[[socket.socket], object]) -> None:
    """Handles connections in the background until `close(listener)`."""
    counting, threads, waiting = threading.Lock(), 1, 1

    def work() -> None:
        """A thread stays for the next connection, since starting one delays every command."""
        nonlocal threads, waiting
        while listener.fileno() >= 0:
            try:
                connection, _ = listener.accept()
            except OSError:  # closed, or out of descriptors for now
                time.sleep(0.05)
                continue
            with counting:
                if waiting > 1 or threads >= _CONNECTIONS_PER_LISTENER:
                    waiting -= 1
                else:
                    threads += 1
                    spawn(work)
            with connection, contextlib.suppress(OSError, ValueError):  # lost, or malformed
                handle(connection)
            with counting:
                if waiting >= _THREADS_KEPT:
                    threads -= 1
                    return
                waiting += 1

    spawn(work)


def close(listener: socket.socket) -> None:
    with contextlib.suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)  # on Linux, closing alone would not end `accept`
    listener.close()


def relay(one: socket.socket, other: socket.socket) -> None:
    """Copies both ways until both have ended. Either side may finish sending first."""
    for end in (one, other):
        end.settimeout(None)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    back = spawn(_pump, other, one)
    _pump(one, other)
    back.join()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    try:
        while data := source.recv(_CHUNK_BYTES):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
