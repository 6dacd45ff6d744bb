"""OpenAI Responses, with nothing stored at the provider: reasoning travels encrypted."""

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
from outlast.models.wire import Json, count

_SHOWN = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class Encoder(wire.Encoder):
    path = "/responses"
    history_field = "input"

    def begin(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        fields: Json = {"store": False}
        if system:
            fields["instructions"] = system
        if tools:
            fields["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": False,  # strict mode would make every optional argument required
                }
                for tool in tools
            ]
        if self.endpoint.max_output_tokens:
            fields["max_output_tokens"] = self.endpoint.max_output_tokens
        if self.endpoint.reasoning_effort:
            fields["reasoning"] = {"effort": self.endpoint.reasoning_effort}
        return fields

    def extras(self) -> Json:
        effort = self.endpoint.reasoning_effort
        return {
            "include": ["reasoning.encrypted_content"],
            "reasoning": {"summary": "auto"} | ({"effort": effort} if effort else {}),
            "prompt_cache_key": self.cache_key,
        }

    def user(self, message: UserMessage) -> None:
        self.write({"role": "user", "content": _content(message)})

    def assistant(self, blocks: Sequence[Block]) -> None:
        label: Json = {}
        reasoned = False  # an item's id is valid only beside the reasoning that led to it
        for block in blocks:
            if isinstance(block, Reasoning):
                assert block.payload
                if block.payload["type"] == "message":
                    label = block.payload
                else:
                    self.write(block.payload)
                    reasoned = True
            elif isinstance(block, Text):
                item: Json = {"type": "message", "role": "assistant", "content": block.text}
                if reasoned and "id" in label:
                    part = {"type": "output_text", "text": block.text, "annotations": []}
                    item |= {"id": label["id"], "status": "completed", "content": [part]}
                self.write(item | ({"phase": label["phase"]} if "phase" in label else {}))
                label = {}
            else:
                item = {"type": "function_call", "call_id": block.id, "name": block.name}
                item["arguments"] = block.arguments
                self.write(item | (block.payload if reasoned and block.payload else {}))

    def results(self, messages: Sequence[ToolMessage]) -> None:
        for message in messages:
            output = _content(message)
            self.write({"type": "function_call_output", "call_id": message.call, "output": output})


def _content(message: UserMessage | ToolMessage) -> str | list[Json]:
    if not message.images:
        return message.text
    urls = map(wire.data_url, message.images)
    images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
    return [*images, {"type": "input_text", "text": message.text}]


class Decoder(wire.Decoder):
    """Deltas are only shown. The reply is made of finished items."""

    def __init__(self, origin: str, on_delta: wire.OnDelta) -> None:
        super().__init__(origin, on_delta)
        self._items: list[Json] = []
        self._opened = 0
        self._streamed: list[str] = []

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind in _SHOWN:
            if _SHOWN[kind] == "text":
                self._streamed.append(event["delta"])
                self.show("text", event["delta"])
            else:
                self.show("reasoning", event["delta"])
        elif kind == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self.show("reasoning", "\n\n")
        elif kind == "response.output_item.added":
            self._opened += 1
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            self._end(event["response"], kind.removeprefix("response."))
        elif kind == "error" or event.get("error"):
            raise Reported(event)
        elif event.get("object") == "response":
            self._end(event, "completed")

    def _end(self, response: Json, status: str) -> None:
        status = response.get("status") or status
        if response.get("error"):
            raise Reported({"error": response["error"]})
        if status not in ("completed", "incomplete", "done"):
            raise Interrupted(f"the server ended the reply as {status[:60]!r}")
        # Some servers leave the final list empty, and some send no event for a finished item.
        if len(output := response.get("output") or []) > len(self._items):
            self._items = output
        usage = response.get("usage")
        self.usage = Usage(
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "input_tokens_details", "cache_write_tokens"),
        )
        if status == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.stop = "refused" if reason == "content_filter" else "length"
        elif len(self._items) >= self._opened:
            self.stop = "done"
        self.ended = True

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        reasoned = False
        for item in self._items:
            kind, parts = item.get("type"), item.get("content") or []
            if kind == "reasoning":
                text = "\n\n".join(part["text"] for part in item.get("summary") or parts)
                names = ("type", "id", "encrypted_content", "content")
                payload = {"summary": item.get("summary") or []} | _picked(item, *names)
                returns = bool(item.get("encrypted_content") or parts)
                blocks.append(Reasoning(text, self.origin, payload if returns else None))
                reasoned |= returns
            elif kind == "message":
                if reasoned or item.get("phase"):
                    # Text has no payload of its own, so its label goes just before it.
                    blocks.append(Reasoning("", self.origin, _picked(item, "type", "id", "phase")))
                if any(part.get("refusal") for part in parts):
                    self.stop = "refused"
                blocks.append(Text("".join(p.get("text") or p.get("refusal") or "" for p in parts)))
            elif kind == "function_call":
                label = _picked(item, "id") if reasoned else None
                arguments = wire.as_text(item.get("arguments"))
                origin = self.origin if label else ""
                call_id = item.get("call_id") or ""
                blocks.append(ToolCall(call_id, item["name"], arguments, origin, label or None))
        if not any(isinstance(block, Text) for block in blocks):
            blocks.append(Text("".join(self._streamed)))
        return blocks


def _picked(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if item.get(name)}
