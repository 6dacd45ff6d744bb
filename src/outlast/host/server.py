"""JSON-RPC 2.0, one message a line. A request's `id` is the client's, and makes it idempotent."""

import asyncio
import errno
import hashlib
import logging
import os
from typing import TYPE_CHECKING, Any, cast

import msgspec

from outlast import LIMIT_FRAME_BYTES, PROTOCOL_VERSION, __version__
from outlast.errors import (
    Conflict,
    DiskTrouble,
    HostUnavailable,
    OutlastError,
    Refused,
    StorageError,
    UsageError,
)
from outlast.faults import fault_point
from outlast.host import methods
from outlast.journal.events import Answered

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host

LIMIT_OPEN_REQUESTS = 1024

_encode = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


class Request(msgspec.Struct):
    method: str
    id: str | int
    params: dict[str, Any] = {}


_decode_request = msgspec.json.Decoder(Request).decode


class Peer(asyncio.Protocol):
    """One client's connection. Losing it cancels only what it was waiting to read."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.folder = ""
        self.protocol: object = None
        self.paused = False
        self.reading: set[asyncio.Task[None]] = set()
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.host.peers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.host.peers.discard(self)
        self.host.feed.forget(self)
        for task in self.reading:
            task.cancel()

    def pause_writing(self) -> None:
        self.paused = True
        self._transport.pause_reading()  # or the answers to one that never reads would pile up

    def resume_writing(self) -> None:
        self.paused = False
        self._transport.resume_reading()
        self.host.feed.resume(self)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if b"\n" in data:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                self._receive(line)
        if len(self._buffer) > LIMIT_FRAME_BYTES:
            self._buffer.clear()
            self.fail(None, Refused(f"A request may be {LIMIT_FRAME_BYTES >> 20} MB at most."))
            self._transport.close()

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def reply(self, request: Request, result: object) -> None:
        self.write(_encode({"jsonrpc": "2.0", "id": request.id, "result": result}) + b"\n")

    def fail(self, request: Request | None, error: OutlastError) -> None:
        message = str(error).encode(errors="replace").decode()
        kind = next(each for each in type(error).__mro__ if each.__module__ == "outlast.errors")
        detail = {"code": -32000, "message": message, "data": kind.__name__}
        reply = {"jsonrpc": "2.0", "id": request and request.id, "error": detail}
        self.write(_encode(reply) + b"\n")

    def close(self, *, stopped: bool = False) -> None:
        if stopped:
            self.write(b'{"jsonrpc":"2.0","method":"stopped","params":{}}\n')
        self._transport.close()

    def drop(self) -> None:
        self._transport.abort()

    def _receive(self, line: bytearray) -> None:
        try:
            request = _decode_request(line)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            self.fail(None, UsageError(f"That is not a JSON-RPC request: {error}"))
            return
        if request.method == "hello":
            self.protocol = request.params.get("protocol")
            self.folder = str(request.params.get("folder", ""))
            self.reply(request, {"protocol": PROTOCOL_VERSION, "pid": os.getpid()})
        elif self.protocol != PROTOCOL_VERSION and not request.method.startswith("host."):
            message = (
                f"The running host is Outlast {__version__}, which speaks protocol "
                f"{PROTOCOL_VERSION}; this client speaks {self.protocol}. "
                "Run `outlast host refresh`."
            )
            self.fail(request, HostUnavailable(message))
        else:
            self.host.requests.begin(self, request)


class Requests:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._changes: set[asyncio.Task[None]] = set()
        self._turns: dict[str, asyncio.Event] = {}
        self._active = False

    def take_activity(self) -> bool:
        active, self._active = self._active, False
        return active

    async def finish(self) -> None:
        await asyncio.gather(*self._changes)

    def earlier_answer(self, name: str) -> Answered | None:
        return next(iter(self._host.journal.read(key=f"request:{name}", types=[Answered])), None)

    def begin(self, peer: Peer, request: Request) -> None:
        self._active = True
        try:
            method = methods.find(request.method)
            if len(peer.reading) + len(self._changes) >= LIMIT_OPEN_REQUESTS:
                raise Refused(f"{LIMIT_OPEN_REQUESTS} requests are open. Wait for some to finish.")
        except OutlastError as error:
            peer.fail(request, error)
            return
        if method.effect != "query" and self._host.leaving.done():
            return  # the client asks the next host, once this one has hung up
        tasks = self._changes if method.effect == "change" else peer.reading
        task = asyncio.create_task(self._answer(peer, request, method))
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    async def _answer(self, peer: Peer, request: Request, method: methods.Method) -> None:
        host = self._host
        try:
            if method.effect != "query":
                host.wake()
            if method.effect == "change":
                result = await self._once(peer, request, method)
                fault_point("request.answer.before")
            else:
                result = await method.call(host, peer, request.params)
                if method.effect == "repeatable":
                    await host.journal.commit(patient=False)
            peer.reply(request, result)
        except OutlastError as error:
            peer.fail(request, error)
        except Exception as error:  # one request's fault must not leave its client waiting
            log.exception("%s failed", request.method)
            text = f"{error!r}. The details are in {host.home.host_log}."
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EIO):
                peer.fail(request, DiskTrouble(f"{text} Free some space or check the disk."))
            else:
                peer.fail(request, OutlastError(text))

    async def _once(self, peer: Peer, request: Request, method: methods.Method) -> object:
        """A change and its answer share a transaction, so a retry finds both or neither."""
        journal, name = self._host.journal, str(request.id)
        if not isinstance(request.id, str) or not 0 < len(name) <= 200:
            raise UsageError(
                "A request that changes something needs a unique id of 1 to 200 characters."
            )
        # The environment holds keys, and may differ between a request and its retry.
        content = [request.method, {k: v for k, v in request.params.items() if k != "env"}]
        digest = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:32]
        while name in self._turns:
            await self._turns[name].wait()
        self._turns[name] = turn = asyncio.Event()
        try:
            if earlier := self.earlier_answer(name):
                if earlier.digest != digest:
                    raise Conflict(f"The request id {name} was used for another request.")
                result = earlier.response
            else:
                if journal.trouble:
                    raise journal.trouble
                result = msgspec.to_builtins(await method.call(self._host, peer, request.params))
                journal.append("", Answered(name, digest, result))
        finally:
            del self._turns[name]
            turn.set()
        try:
            await journal.commit(patient=False)
        except StorageError as error:
            raise StorageError(
                f"{error} This request is held in memory and takes effect then, unless the host "
                "ends first: look before you repeat it."
            ) from None
        return result
