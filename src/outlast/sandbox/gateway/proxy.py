"""An HTTP proxy, with CONNECT. It asks before it resolves a name, and dials what it checked."""

import binascii
import socket
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from outlast.sandbox import domains
from outlast.sandbox.gateway.sockets import relay

_HEAD_LIMIT_BYTES = 1 << 16
_TIMEOUT_S = 30
_NOT_PASSED_ON = (b"host", b"connection", b"proxy-connection", b"proxy-authorization")


class Verdict(NamedTuple):
    refusal: str = ""
    local: bool = False  # the user named this host, so it may have a private address
    upstream: str = ""  # the proxy that the user's own environment names


WITHDRAWN = Verdict("its command has ended")


class _Failure(Exception):
    def __init__(self, status: str, text: str) -> None:
        self.status, self.text = status, text


def _resolve(host: str, port: int) -> list[str]:
    if host.endswith(".invalid"):  # RFC 6761: no resolver is to be asked
        raise socket.gaierror(socket.EAI_NONAME, "no such name")
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def _dial(address: str, port: int) -> socket.socket:
    return socket.create_connection((address, port), _TIMEOUT_S)


class Proxy(NamedTuple):
    decide: Callable[[str, int], Verdict]
    report: Callable[[str], None]
    resolve: Callable[[str, int], list[str]] = _resolve
    dial: Callable[[str, int], socket.socket] = _dial

    def handle(self, client: socket.socket) -> None:
        client.settimeout(_TIMEOUT_S)
        try:
            self._pass_on(client)
        except _Failure as failure:
            body = f"Outlast's sandbox: {failure.text}\n".encode()
            head = f"HTTP/1.1 {failure.status}\r\nContent-Type: text/plain; charset=utf-8\r\n"
            head += f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            client.sendall(head.encode() + body)

    def _pass_on(self, client: socket.socket) -> None:
        head, early = _read_head(client)
        request, *headers = head.split(b"\r\n")
        try:
            method, target, version = request.decode("ascii").split(" ")
            tunnel = method == "CONNECT"
            url = urlsplit(f"//{target}" if tunnel else target)
            if not tunnel and url.scheme != "http":
                raise ValueError("the target is not an http:// address")
            host, given_port = domains.split_authority(url.netloc.rpartition("@")[2])
        except ValueError as error:
            raise _Failure("400 Bad Request", f"this is not a proxy request: {error}") from None
        port = given_port or (443 if tunnel else 80)
        verdict = self.decide(host, port)
        if verdict is WITHDRAWN:
            return
        if verdict.refusal:
            raise self._blocked(host, port, verdict.refusal)
        authority = domains.join_authority(host, port if tunnel else given_port)
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        headers = [h for h in headers if h.partition(b":")[0].lower() not in _NOT_PASSED_ON]
        # One request to a connection, so that a client never sends the next host's down it.
        headers += [f"Host: {authority}".encode(), *([] if tunnel else [b"Connection: close"])]
        with self._connect(host, port, verdict) as server:
            if verdict.upstream:
                path = authority if tunnel else f"http://{authority}{path}"
                headers += _authorization(verdict.upstream)
            if tunnel and not verdict.upstream:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                request = f"{method} {path} {version}".encode()
                server.sendall(b"\r\n".join([request, *headers, b"", b""]))
            server.sendall(early)
            relay(client, server)

    def _connect(self, host: str, port: int, verdict: Verdict) -> socket.socket:
        problem: object = "it has no address"
        try:
            addresses = self.resolve(host, port)
        except OSError as error:
            addresses, problem = [], error  # the user's own proxy may know the name
        if not verdict.local and (local := next(filter(domains.is_local, addresses), None)):
            rule = f"its address {local} is local or private, and sandbox.domains does not name it"
            raise self._blocked(host, port, rule)
        targets = [(address, port) for address in addresses]
        if verdict.upstream:
            upstream = urlsplit(verdict.upstream)
            targets = [(upstream.hostname or "", upstream.port or 80)]
        for target in targets:
            try:
                return self.dial(*target)
            except OSError as error:
                problem = error
        raise _Failure("502 Bad Gateway", f"{host} is allowed, but cannot be reached: {problem}")

    def _blocked(self, host: str, port: int, rule: str) -> _Failure:
        text = f"{domains.join_authority(host, port)} is blocked: {rule}."
        self.report(text)
        return _Failure("403 Forbidden", text)


def _read_head(client: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _HEAD_LIMIT_BYTES:
            raise _Failure("431 Request Header Fields Too Large", "the request's head is too long")
        if not (more := client.recv(_HEAD_LIMIT_BYTES)):
            raise ConnectionAbortedError
        data += more
    head, _, early = data.partition(b"\r\n\r\n")
    return head, early


def _authorization(upstream: str) -> list[bytes]:
    login = unquote_to_bytes(urlsplit(upstream).netloc.rpartition("@")[0])
    return [b"Proxy-Authorization: Basic " + binascii.b2a_base64(login).strip()] if login else []
