"""A history as the bytes of a request. Each message is encoded once, and any history is valid."""

import hashlib
import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from outlast.messages import (
    AssistantMessage,
    Block,
    Endpoint,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from outlast.models import anthropic, chat, responses, wire
from outlast.models.providers import name_of

_WIRES: dict[str, tuple[type[wire.Encoder], type[wire.Decoder]]] = {
    "chat": (chat.Encoder, chat.Decoder),
    "responses": (responses.Encoder, responses.Decoder),
    "anthropic": (anthropic.Encoder, anthropic.Decoder),
}
# What OpenAI and Anthropic both accept, so that a history survives a switch.
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_ID_CHARS = 9  # a shorter id is a counter, and will repeat

_STALE_REASONING = (
    r"signature|encrypted.content|`?thinking`? block|type 'reasoning'|reasoning_details"
)
_NEEDS_TURNS = r"must alternate|role 'user' after role 'tool'"


class Conversation:
    def __init__(
        self, endpoint: Endpoint, system: str, tools: Sequence[ToolSpec], cache_key: str
    ) -> None:
        self.endpoint = endpoint
        self._system = system if system.strip() else ""
        self._tools = [
            replace(tool, parameters={"type": "object", "properties": {}} | tool.parameters)
            for tool in tools
        ]
        self._cache_key = cache_key[:64]
        self._messages: list[Message] = []
        # What this server has refused: see `adapt`.
        self._refused_extras: set[str] = set()
        self._reasoning_from = 0
        self._alternate = False
        self._valid_id = _CALL_ID
        self._encode_all()

    def append(self, message: Message) -> None:
        self._messages.append(message)
        self._encode(message, len(self._messages) - 1)

    @property
    def has_images(self) -> bool:
        return self.image_bytes > 0

    def body(self) -> bytes:
        self._close_calls()
        if self._last in (None, "assistant"):
            self._user(UserMessage("Continue."))
        return b"".join((self._head, self.encoder.history, self.encoder.closing, b"]}"))

    def decoder(self, on_delta: wire.OnDelta) -> wire.Decoder:
        """For the reply to the latest `body`."""
        return _WIRES[self.endpoint.wire][1](self.encoder.origin, on_delta)

    def claim_id(self, proposed: str) -> str:
        """The provider's id for a new call if it is safe to keep, or else a random one."""
        usable = len(proposed) >= _ID_CHARS and bool(_CALL_ID.fullmatch(proposed))
        while not usable or proposed in self._ids or proposed in self._claimed:
            proposed, usable = _id_from(os.urandom(16)), True
        self._claimed.add(proposed)
        return proposed

    def adapt(self, complaint: str) -> bool:
        """Gives up whatever dispensable thing a refusal names. False if there is none left."""
        named = {
            name
            for name in self._extras
            if re.search(rf"""["'`]{name}\b|\b{name}[:.]""", complaint)
        } or {name for name in self._extras if name != "include" and name in complaint}
        if re.search(_STALE_REASONING, complaint, re.IGNORECASE) and self._sent_payloads:
            self._reasoning_from = len(self._messages)
        elif re.search(_NEEDS_TURNS, complaint) and not self._alternate:
            self._alternate = True
        elif "with a length of 9" in complaint and self._valid_id is _CALL_ID:
            self._valid_id = _MISTRAL_ID
        elif named:
            self._refused_extras |= named
        else:
            return False
        self._encode_all()
        return True

    def _encode_all(self) -> None:
        self.encoder = encoder = _WIRES[self.endpoint.wire][0](self.endpoint, self._cache_key)
        fields = {"model": name_of(self.endpoint), "stream": True}
        fields |= encoder.begin(self._system, self._tools)
        self._extras = {k: v for k, v in encoder.extras().items() if k not in self._refused_extras}
        opening = b',"%b":[' % encoder.history_field.encode()
        self._head = wire.dump(fields | self._extras)[:-1] + opening
        self._last: str | None = None
        self._ids: set[str] = set()
        self._claimed: set[str] = set()
        self._waiting: list[tuple[str, str]] = []  # a call's id in the history, and on the wire
        self._results: list[ToolMessage] = []
        self._held: list[UserMessage] = []  # nothing may come between calls and their results
        self._sent_payloads = False
        self.image_bytes = 0
        for position, message in enumerate(self._messages):
            self._encode(message, position)

    def _encode(self, message: Message, position: int) -> None:
        if isinstance(message, AssistantMessage):
            self._close_calls()
            if self._last in (None, "assistant"):
                self._user(UserMessage("Continue."))
            self._assistant(message.blocks, position >= self._reasoning_from)
            return
        self.image_bytes += sum(len(image.base64) for image in message.images)
        if not message.text.strip():
            blank = "(no output)" if isinstance(message, ToolMessage) else "(no text)"
            message = replace(message, text=blank)
        if isinstance(message, UserMessage):
            self._user(message)
        elif pair := next((pair for pair in self._waiting if pair[0] == message.call), None):
            self._waiting.remove(pair)
            self._results.append(replace(message, call=pair[1]))
            if not self._waiting:
                self._close_calls()
        else:
            text = f"The result of the earlier call {message.call}:\n{message.text}"
            self._user(UserMessage(text, message.images))

    def _user(self, message: UserMessage) -> None:
        if self._waiting:
            self._held.append(message)
            return
        if self._alternate and self._last in ("user", "tool"):
            self.encoder.assistant([Text("Noted.")])
        self.encoder.user(message)
        self._last = "user"

    def _assistant(self, blocks: Sequence[Block], with_payloads: bool) -> None:
        origin = self.encoder.origin if with_payloads else None
        kept: list[Block] = []
        for block in blocks:
            if isinstance(block, ToolCall):
                kept.append(self._call(block, origin))
            elif block.text.strip() if isinstance(block, Text) else _returns(block, origin):
                kept.append(block)
        if not kept or isinstance(kept[-1], Reasoning):
            while kept and isinstance(kept[-1], Reasoning):  # it must lead to something
                kept.pop()
            kept = kept or [Text("(no reply)")]
        self._sent_payloads |= any(not isinstance(b, Text) and b.payload for b in kept)
        self.encoder.assistant(kept)
        self._last = "assistant"

    def _call(self, call: ToolCall, origin: str | None) -> ToolCall:
        call_id = call.id
        while call_id in self._ids or not self._valid_id.fullmatch(call_id):
            call_id = _id_from(wire.dump([call_id, len(self._ids)]))
        self._ids.add(call_id)
        self._claimed.discard(call_id)
        self._waiting.append((call.id, call_id))
        arguments = call.arguments
        if wire.as_object(arguments) is None:  # servers parse them again, and refuse the request
            arguments = wire.dump({"invalid_json": arguments} if arguments.strip() else {}).decode()
        name = _NOT_IN_NAME.sub("_", call.name)[:64] or "unnamed"
        return ToolCall(
            call_id, name, arguments, "", call.payload if _returns(call, origin) else None
        )

    def _close_calls(self) -> None:
        unanswered = [ToolMessage(call, "(no result)", True) for _, call in self._waiting]
        results, held = self._results + unanswered, self._held
        self._waiting, self._results, self._held = [], [], []
        if results:
            self.encoder.results(results)
            self._last = "tool"
        for message in held:
            self._user(message)


def _returns(block: Reasoning | ToolCall, origin: str | None) -> bool:
    return bool(block.payload) and block.origin == origin


def _id_from(seed: bytes) -> str:
    letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    return "".join(letters[byte % 62] for byte in hashlib.sha256(seed).digest()[:_ID_CHARS])
