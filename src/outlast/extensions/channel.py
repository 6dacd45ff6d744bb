"""The host's end of a conversation with a server: JSON-RPC, a message to a line."""

import asyncio
import itertools
import json
import os
from collections.abc import Callable
from typing import Any

import msgspec

from outlast import __version__
from outlast.errors import ToolError

# The newest revision that opens with `initialize`, and the first that does without it.
HANDSHAKE_VERSION = "2025-11-25"
STATELESS_VERSION = "2026-07-28"
_METHOD_NOT_FOUND = -32601
_CLIENT = {"name": "outlast", "version": __version__}
_STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Closed(Exception):
    """The server's process is gone."""


class Rejected(ToolError):
    """The server answered with an error."""


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    result: Any = None
    error: Any = None


_decode_strictly = msgspec.json.Decoder(_Message).decode


def _decode(line: bytes) -> _Message:
    try:
        return _decode_strictly(line)
    except ValueError:  # half an emoji, or bytes that are not UTF-8, must not lose a whole reply
        text = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
        return _decode_strictly(text.encode(errors="replace"))


class Channel:
    def __init__(self, *, stateless: bool = False) -> None:
        self.send_line: Callable[[bytes], None]
        self.stateless = stateless
        self.closed = False
        self.tools_changed = False
        self._waiting: dict[int | str, asyncio.Future[_Message | None]] = {}
        # A reply meant for a dead host must not be taken for the answer to a new request.
        self._ids = itertools.count(int.from_bytes(os.urandom(4)) >> 2)

    async def greet(self, extra: dict[str, Any]) -> dict[str, Any]:
        """What the server says of itself. `extra` is for Outlast's own relay and worker."""
        hello = {"protocolVersion": HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": _CLIENT}
        try:
            greeting = await self.request("initialize", hello | extra)
        except Rejected as refusal:
            self.stateless = True
            try:
                return await self.request("server/discover", {})
            except Rejected:
                raise refusal from None
        self._send({"method": "notifications/initialized", "params": {}})
        return greeting

    async def request(
        self, method: str, params: dict[str, Any], name: str | None = None
    ) -> dict[str, Any]:
        if self.closed:
            raise Closed
        request_id = name or next(self._ids)
        if self.stateless:
            params = params | {"_meta": _STATELESS_META}
        waiter = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        self._send({"id": request_id, "method": method, "params": params})
        try:
            reply: _Message | None = await waiter
        except asyncio.CancelledError:
            if method == "tools/call":
                self._send(
                    {"method": "notifications/cancelled", "params": {"requestId": request_id}}
                )
            raise
        finally:
            del self._waiting[request_id]
        if reply is None:
            raise Closed
        if not isinstance(reply.result, dict):
            cause = reply.error.get("message") if isinstance(reply.error, dict) else reply.error
            raise Rejected(str(cause or "its reply is not MCP"))
        return reply.result

    def on_line(self, line: bytes) -> None:
        try:
            message = _decode(line)
        except ValueError, RecursionError:
            return  # many servers print a banner or a log on stdout
        if message.method is None:
            waiter = None if message.id is None else self._waiting.get(message.id)
            if waiter and not waiter.done():
                waiter.set_result(message)
        elif message.id is None:
            self.tools_changed |= message.method == "notifications/tools/list_changed"
        elif message.method == "ping":
            self._send({"id": message.id, "result": {}})
        else:
            error = {"code": _METHOD_NOT_FOUND, "message": "Outlast does not offer this."}
            self._send({"id": message.id, "error": error})

    def on_close(self) -> None:
        self.closed = True
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result(None)

    def _send(self, message: dict[str, Any]) -> None:
        if not self.closed:
            self.send_line(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
