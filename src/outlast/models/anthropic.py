"""Anthropic Messages."""

import re
import zlib
from collections.abc import Sequence

from outlast.messages import (
    Block,
    Reasoning,
    Text,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from outlast.models import wire
from outlast.models.errors import Interrupted, Reported
from outlast.models.providers import is_at, name_of
from outlast.models.wire import Json, count, dump

_OUTPUT_TOKENS = 32_000
_CACHED = {"type": "ephemeral"}
# Models before 4.6 take a budget for thinking, where later ones take an effort.
_BUDGETED = r"claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)"
_BUDGET_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192}
_STOPS: dict[str, wire.Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}
_UNFINISHED = ("pause_turn", "schema_enforcement_failed")
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class Encoder(wire.Encoder):
    path = "/v1/messages"

    @property
    def origin(self) -> str:
        """A signature binds its block to all that came before, so the origin includes that.

        Thinking that precedes a compaction or a change of tools would be refused, and is left out.
        """
        return f"{super().origin} {self._checksum:08x}"

    def headers(self, key: str | None) -> dict[str, str]:
        headers = super().headers(key) | {"anthropic-version": "2023-06-01"}
        if key and not is_at(self.endpoint, "anthropic"):
            headers["x-api-key"] = key  # the only one that some gateways read
        return headers

    def begin(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        fields: Json = {}
        if system:
            fields["system"] = [{"type": "text", "text": system, "cache_control": _CACHED}]
        if tools:
            fields["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in tools
            ]
        self._checksum = zlib.crc32(dump(fields))
        self._role = ""
        self._budgeted = re.search(_BUDGETED, name_of(self.endpoint))
        fields["max_tokens"] = limit = self.endpoint.max_output_tokens or _OUTPUT_TOKENS
        effort = self.endpoint.reasoning_effort
        if effort == "none":
            fields["thinking"] = {"type": "disabled"}
        elif effort and self._budgeted:
            budget = max(min(_BUDGET_TOKENS.get(effort, 16_384), limit // 2), 1024)
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif effort:
            fields["output_config"] = {"effort": "low" if effort == "minimal" else effort}
        return fields

    def extras(self) -> Json:
        extras: Json = {"cache_control": _CACHED}  # the provider moves this mark to the last block
        if not self._budgeted and self.endpoint.reasoning_effort != "none":
            extras["thinking"] = {"type": "adaptive", "display": "summarized"}
        return extras

    def user(self, message: UserMessage) -> None:
        self._extend("user", _content(message))

    def assistant(self, blocks: Sequence[Block]) -> None:
        self._extend("assistant", [_block(block) for block in blocks])

    def results(self, messages: Sequence[ToolMessage]) -> None:
        results = [
            {"type": "tool_result", "tool_use_id": message.call, "content": _content(message)}
            | ({"is_error": True} if message.failed else {})
            for message in messages
        ]
        self._extend("user", results)

    def _extend(self, role: str, blocks: list[Json]) -> None:
        """The last message stays open, so that more of the same role join it."""
        opening = b","
        if role != self._role:
            opening = (b"]}," if self._role else b"") + b'{"role":"%b","content":[' % role.encode()
        data = opening + dump(blocks)[1:-1]
        self.history += data
        self._role, self.closing, self._checksum = role, b"]}", zlib.crc32(data, self._checksum)


def _content(message: UserMessage | ToolMessage) -> list[Json]:
    sources = [
        {"type": "base64", "media_type": image.media_type, "data": image.base64}
        for image in message.images
    ]
    images = [{"type": "image", "source": source} for source in sources]
    return [*images, {"type": "text", "text": message.text}]


def _block(block: Block) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, ToolCall):
        arguments = wire.as_object(block.arguments)
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
    assert block.payload
    return block.payload | ({"thinking": block.text} if block.payload["type"] == "thinking" else {})


def _stop(reason: str) -> wire.Stop:
    if reason in _UNFINISHED:
        raise Interrupted(f"the server ended the reply with {reason!r}")
    return _STOPS.get(reason, "done")


class Decoder(wire.Decoder):
    def __init__(self, origin: str, on_delta: wire.OnDelta) -> None:
        super().__init__(origin, on_delta)
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._pieces: dict[object, dict[str, list[str]]] = {}
        self._counts: dict[str, int] = {}
        self._reason: str | None = None

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                self._add(self._pieces[event.get("index")], field, event["delta"][field])
        elif kind == "content_block_start":
            self._open(event.get("index"), event["content_block"])
        elif kind == "message_start":
            if self._blocks:
                raise Interrupted("the server began its reply a second time")
            self._take_usage(event["message"].get("usage"))
        elif kind == "message_delta":
            self._reason = event["delta"].get("stop_reason") or self._reason
            self._take_usage(event.get("usage"))
        elif kind == "message_stop":
            self.ended = True
            if self._reason:
                self.stop = _stop(self._reason)
        elif kind == "message":
            for index, block in enumerate(event["content"]):
                self._open(index, block)
            self._take_usage(event.get("usage"))
            self.stop = _stop(event["stop_reason"])
        elif kind == "error" or event.get("error"):
            raise Reported(event)

    def _open(self, index: object, block: Json) -> None:
        pieces = self._pieces[index] = {}
        self._blocks.append((block, pieces))
        for field in ("text", "thinking", "signature"):
            self._add(pieces, field, block.get(field) or "")

    def _add(self, pieces: dict[str, list[str]], field: str, text: str) -> None:
        pieces.setdefault(field, []).append(text)
        if field in ("text", "thinking"):
            self.show("text" if field == "text" else "reasoning", text)

    def _take_usage(self, usage: Json | None) -> None:
        """Counts are cumulative, and a later event may leave some out."""
        names = ("input", "output", "cache_read_input", "cache_creation_input")
        for name in names:
            self._counts[name] = count(usage, f"{name}_tokens") or self._counts.get(name, 0)
        fresh, output, read, written = (self._counts[name] for name in names)
        self.usage = Usage(fresh + read + written, output, read, written)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for block, pieces in self._blocks:
            kind, whole = block["type"], {field: "".join(text) for field, text in pieces.items()}
            if kind == "text":
                blocks.append(Text(whole["text"]))
            elif kind == "thinking":
                signed = {"type": kind, "signature": whole["signature"]}
                payload = signed if whole["signature"] else None
                blocks.append(Reasoning(whole["thinking"], self.origin, payload))
            elif kind == "redacted_thinking":
                blocks.append(Reasoning("", self.origin, {"type": kind, "data": block["data"]}))
            elif kind == "tool_use":
                arguments = whole.get("partial_json") or wire.as_text(block.get("input"))
                blocks.append(ToolCall(block.get("id") or "", block["name"], arguments))
        return blocks
