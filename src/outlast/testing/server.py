"""The scripted model: checks each request as its provider would, and answers from a script."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Self

import msgspec

from outlast.messages import Usage
from outlast.testing import anthropic, chat, http, responses
from outlast.testing.replies import Answer, Call, Failure, Raw, Scripted, Thought, settle
from outlast.testing.requests import Json, Rejected, Request, check_history, require

_WIRES: dict[str, ModuleType] = {"chat": chat, "responses": responses, "anthropic": anthropic}
WIRES = tuple(_WIRES)
FAKE_KEY = "sk-scripted-0123456789abcdefghij"

Script = Sequence[Scripted] | Callable[[Request], Scripted]


def encode_stream(wire: str, scripted: Scripted, *, input_tokens: int = 0) -> list[bytes]:
    """A reply's server-sent events, for use in a server of your own."""
    answer = settle(scripted)
    if not isinstance(answer, Answer):
        raise TypeError("an HTTP error or raw chunks have no stream to encode")
    body = {"model": "scripted", "stream_options": {"include_usage": True}}
    return list(_WIRES[wire].stream(answer, _usage(answer, input_tokens, 0), body))


class ScriptedModel:
    """A model server on loopback that speaks Chat Completions, Responses and Anthropic Messages.

    A list is indexed by `request.step`. A function may block, and runs in its connection's thread;
    if it raises, the request gets a 400 and the exception is raised again when the server closes.
    With `key=None`, requests need no key.
    """

    def __init__(
        self, script: Script, *, context_window: int | None = None, key: str | None = FAKE_KEY
    ) -> None:
        self.script = script
        self.context_window = context_window
        self.key = key
        self.requests: list[Request] = []  # those that passed the checks
        self.rejections: list[str] = []  # why each of the others did not
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._cached_tokens: dict[str, int] = {}
        self._arrival = threading.Condition()

    def __enter__(self) -> Self:
        self._listener = http.Listener(self._serve)
        self.port = self._listener.port
        self.base_url = f"http://127.0.0.1:{self.port}/v1"
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()
        if self._listener.crashes:
            raise self._listener.crashes[0]

    def env(self, wire: str = "chat") -> dict[str, str]:
        """The variables that point Outlast, or an official SDK, at this server."""
        provider = {"chat": "openai-chat", "responses": "openai", "anthropic": "anthropic"}[wire]
        prefix, url = "OPENAI", self.base_url
        if wire == "anthropic":
            prefix, url = "ANTHROPIC", url.removesuffix("/v1")
        key = {f"{prefix}_API_KEY": self.key} if self.key else {}
        return {"OUTLAST_MODEL": f"{provider}:scripted", f"{prefix}_BASE_URL": url, **key}

    def wait_for_requests(self, count: int, timeout_s: float = 60) -> Request:
        """Blocks until `count` requests have arrived, and returns the last of them."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: len(self.requests) >= count, timeout_s):
                got = f"{len(self.requests)} of {count} requests"
                raise TimeoutError(f"got {got}; rejections: {self.rejections}")
            return self.requests[count - 1]

    def disconnect(self) -> None:
        """Closes every open connection, idle or not."""
        self._listener.disconnect()

    def _serve(self, connection: http.Connection) -> None:
        while received := connection.read():
            arrived_s = time.perf_counter()
            path, headers, data = received
            wire = next((name for name in WIRES if path.endswith(_WIRES[name].PATH)), None)
            request = Request(wire or "chat", data, headers, arrived_s, connection.number)
            body: Json = {}
            answer: Answer | Failure | Raw = Failure("invalid", "The script raised an exception.")
            try:
                if wire is None:
                    answer = Failure("invalid", f"Unknown path {path}", 404)
                else:
                    answer = self._refusal(request, body) or self._choose(request)
            finally:
                self._listener.note_crash()  # before the client, and so the test, can go on
                self._send(connection, request, body, answer)
            if isinstance(answer, Answer) and answer.ending in ("drop", "stall"):
                if answer.ending == "stall":
                    connection.reader.read(1)
                return

    def _refusal(self, request: Request, body: Json) -> Failure | None:
        """Fills `request` and `body` from the bytes, and checks them."""
        wire = _WIRES[request.wire]
        keyed = request.headers.get("authorization") == f"Bearer {self.key}" or (
            request.wire == "anthropic" and request.headers.get("x-api-key") == self.key
        )
        if self.key and not keyed:
            self.rejections.append("the key is missing or wrong")
            return Failure("key")
        try:
            body |= msgspec.json.decode(request.body, type=dict)  # refuses lone surrogates
            request.model = body["model"]
            require(body.get("stream") is True, "the scripted model only streams")
            wire.read(body, request)
            check_history(request)
        except Rejected as error:
            complaint = str(error)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            complaint = f"malformed request: {error!r}"
        else:
            return None
        self.rejections.append(complaint)
        return Failure("invalid", complaint)

    def _choose(self, request: Request) -> Answer | Failure | Raw:
        step = request.step
        with self._arrival:
            request.attempt = self._attempts[request.task, step]
            self._attempts[request.task, step] += 1
            self.requests.append(request)
            self._arrival.notify_all()
        if self.context_window and request.tokens > self.context_window:
            message = _WIRES[request.wire].overflow_message(request.tokens, self.context_window)
            return Failure("overflow", message)
        if callable(self.script):
            return settle(self.script(request), request.attempt)
        if step >= len(self.script):
            return Failure("invalid", f"The script has no reply for step {step}.")
        return settle(self.script[step], request.attempt)

    def _send(
        self, to: http.Connection, request: Request, body: Json, answer: Answer | Failure | Raw
    ) -> None:
        wire = _WIRES[request.wire]
        chunks: Iterable[bytes]
        pace_s, end = 0.0, http.chunk(b"")
        if isinstance(answer, Failure):
            status, error = wire.error(answer.condition, answer.message)
            headers = {"content-type": "application/json", **answer.headers}
            data, chunks = http.head(answer.status or status, headers), [msgspec.json.encode(error)]
        elif isinstance(answer, Raw):
            data = http.head(answer.status, answer.headers)
            chunks, pace_s = filter(None, answer.chunks), answer.pace_s
        else:
            tokens, cached = request.tokens, self._cached_tokens.get(request.task, 0)
            self._cached_tokens[request.task] = tokens
            usage = _usage(answer, tokens, cached if cached < tokens else 0)
            data, chunks, pace_s = (
                http.head(200, {}),
                wire.stream(answer, usage, body),
                answer.pace_s,
            )
            if answer.ending in ("drop", "stall"):
                end = b""
        pending = [data]
        for chunk in chunks:
            if pace_s:
                to.socket.sendall(b"".join(pending))
                pending.clear()
                self._listener.stopping.wait(pace_s)
            pending.append(http.chunk(chunk))
        request.replied_s = time.perf_counter()
        to.socket.sendall(b"".join([*pending, end]))


def _usage(answer: Answer, input_tokens: int, cached_tokens: int) -> Usage:
    chars = sum(
        len(p.arguments if isinstance(p, Call) else p.text if isinstance(p, Thought) else p)
        for p in answer.parts
    )
    return answer.usage or Usage(input_tokens, chars // 4 + 1, cached_tokens)
