"""OpenAI Chat Completions, as the servers that imitate it really speak it."""

from collections.abc import Sequence
from typing import Any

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
from outlast.models.providers import is_at, name_of, provider_of
from outlast.models.wire import Json, as_object, as_text, count

# Google's stand-in for the signature of a call that another model made.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_STOPS: dict[str, wire.Stop] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refused",
    "safety": "refused",
    "recitation": "refused",
}
_FAILURES = ("error", "abort", "insufficient_system_resource", "malformed_function_call")


class Encoder(wire.Encoder):
    path = "/chat/completions"

    def begin(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        endpoint = self.endpoint
        self._flavour = next(
            (
                name
                for name in ("openai", "gemini", "deepseek", "openrouter")
                if is_at(endpoint, name)
            ),
            provider_of(endpoint),
        )
        if system:
            self.write({"role": "system", "content": system})
        fields: Json = {}
        if tools:
            fields["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.parameters,
                    },
                }
                for tool in tools
            ]
        if endpoint.max_output_tokens:
            name = "max_completion_tokens" if self._flavour == "openai" else "max_tokens"
            fields[name] = endpoint.max_output_tokens
        if endpoint.reasoning_effort and self._flavour == "openrouter":
            fields["reasoning"] = {"effort": endpoint.reasoning_effort}
        elif endpoint.reasoning_effort:
            fields["reasoning_effort"] = endpoint.reasoning_effort
        return fields

    def extras(self) -> Json:
        extras: Json = {"stream_options": {"include_usage": True}}
        if self._flavour == "openai":
            extras["prompt_cache_key"] = self.cache_key
        if self._flavour == "openrouter" and name_of(self.endpoint).startswith("anthropic/"):
            extras["cache_control"] = {"type": "ephemeral"}
        return extras

    def user(self, message: UserMessage) -> None:
        content: str | list[Json] = message.text
        if message.images:
            urls = map(wire.data_url, message.images)
            content = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            content.append({"type": "text", "text": message.text})
        self.write({"role": "user", "content": content})

    def assistant(self, blocks: Sequence[Block]) -> None:
        text = "".join(block.text for block in blocks if isinstance(block, Text))
        message: Json = {"role": "assistant", "content": text}
        if self._flavour == "deepseek":
            message["reasoning_content"] = ""  # it refuses a message without the field
        for block in blocks:
            if isinstance(block, Reasoning) and block.payload:
                kept = dict(block.payload)
                if field := kept.pop("field", None):
                    message[field] = block.text
                message |= kept
            elif isinstance(block, ToolCall):
                function = {"name": block.name, "arguments": block.arguments}
                calls = message.setdefault("tool_calls", [])
                unsigned = _UNSIGNED if self._flavour == "gemini" and not calls else {}
                extra = block.payload or unsigned
                calls.append({"id": block.id, "type": "function", "function": function, **extra})
        if not text and self._flavour != "deepseek":
            message["content"] = None
        self.write(message)

    def results(self, messages: Sequence[ToolMessage]) -> None:
        for message in messages:
            self.write({"role": "tool", "tool_call_id": message.call, "content": message.text})
        # A tool's message can hold only text.
        if images := tuple(image for message in messages for image in message.images):
            self.user(UserMessage("These images belong to the tool results above.", images))


class _Call:
    def __init__(self) -> None:
        self.id = ""
        self.name = ""
        self.pieces: list[str] = []
        self.payload: Json | None = None

    @property
    def whole(self) -> bool:
        ends = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return ends and as_object("".join(self.pieces)) is not None


class Decoder(wire.Decoder):
    def __init__(self, origin: str, on_delta: wire.OnDelta) -> None:
        super().__init__(origin, on_delta)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._payload: Json = {}
        self._details: list[tuple[Json, dict[str, list[str]]]] = []
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._refused = False

    def feed(self, event: Json) -> None:
        if event.get("error") or event.get("object") == "error":
            raise Reported(event)
        choice = (event.get("choices") or [{}])[0]
        if choice.get("error"):
            raise Reported(choice)
        if usage := (
            event.get("usage") or choice.get("usage") or (event.get("x_groq") or {}).get("usage")
        ):
            self._take_usage(usage)
        if "delta" in choice:
            self._take(choice["delta"] or {}, streamed=True)
        elif "message" in choice and not (self._text or self._calls):
            self._take(choice["message"], streamed=False)
            self.stop = "done"
        if reason := (choice.get("finish_reason") or "").lower():
            if any(failure in reason for failure in _FAILURES):
                raise Interrupted(f"the server ended the reply with {reason[:60]!r}")
            stop = _STOPS.get(reason.partition(":")[0], "refused" if self._refused else "done")
            if self.stop in (None, "done"):  # some send a second, plain "stop" with the usage
                self.stop = stop

    def feed_done(self) -> None:
        self.ended = True
        # Some servers never give a finish reason. Gateways also say [DONE] after a broken stream.
        if not self.stop and (self._text or self._calls) and all(c.whole for c in self._calls):
            self.stop = "done"

    def _take_usage(self, usage: Json) -> None:
        prompt = count(usage, "prompt_tokens")
        # Gemini counts thinking in the total, but not in the completion.
        output = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt)
        cached = (
            count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens")
            or count(usage, "cached_tokens")
        )
        if prompt or output:
            written = count(usage, "prompt_tokens_details", "cache_write_tokens")
            self.usage = Usage(prompt, output, cached, written)

    def _take(self, delta: Json, streamed: bool) -> None:
        for field in ("reasoning_content", "reasoning"):  # where both come, they are the same
            if (thought := delta.get(field)) and isinstance(thought, str):
                self._payload.setdefault("field", field)
                self._think(thought)
                break
        if content := delta.get("content"):
            self._take_content(content)
        if refusal := delta.get("refusal"):
            self._refused = True
            self._take_content(refusal)
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        if extra := delta.get("extra_content"):
            self._payload["extra_content"] = extra
        for index, part in enumerate(delta.get("tool_calls") or ()):
            self._take_call(part if streamed else {**part, "index": index})

    def _think(self, text: str) -> None:
        self._reasoning.append(text)
        self.show("reasoning", text)

    def _take_content(self, content: Any) -> None:
        if isinstance(content, str):
            self._text.append(content)
            self.show("text", content)
            return
        for part in content:  # Mistral sends a list of parts
            for thought in part.get("thinking") or ():
                self._think(thought["text"])
            if text := part.get("text"):
                self._take_content(text)

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed block in fragments, and wants it back in one piece."""
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not last or not same or "data" in detail or last.get("signature"):
            self._details.append(({}, {}))
        fields, texts = self._details[-1]
        for name, value in detail.items():
            if name in ("text", "summary"):
                texts.setdefault(name, []).append(value or "")
            elif value is not None:
                fields[name] = value

    def _take_call(self, part: Json) -> None:
        function = part.get("function") or {}
        index, call_id = part.get("index"), str(part.get("id") or "")
        name, arguments = function.get("name") or "", as_text(function.get("arguments"))
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            call = _Call()
            self._calls.append(call)
        self._by_index[index] = call
        if call_id and not call.id:
            call.id = call_id
            self._by_id[call_id] = call
        resent = name and arguments.startswith("{") and call.whole and call.pieces != ["{}"]
        call.name = call.name or name
        if arguments and not resent:
            if call.pieces == ["{}"]:  # a placeholder that some send with the name
                call.pieces.clear()
            call.pieces.append(arguments)
        if extra := part.get("extra_content"):
            call.payload = {"extra_content": extra}

    def _continued(self, index: object, call_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it begins one.

        Indexes and ids may each be missing or repeated, and the name may come with every fragment.
        """
        call, known = self._by_index.get(index), self._by_id.get(call_id)
        if not name:
            if call and call_id in ("", call.id):
                return call
            return known or call or (self._calls[-1] if self._calls and not call_id else None)
        if call is None or not call.name:
            return call
        if name != call.name or call_id not in ("", call.id):
            return None
        if arguments.lstrip().startswith("{") and call.whole:
            return call if call_id and "".join(call.pieces) in ("{}", arguments) else None
        return call

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        if self._details:
            self._payload.pop("field", None)
            self._payload["reasoning_details"] = [
                fields | {name: "".join(pieces) for name, pieces in texts.items()}
                for fields, texts in self._details
            ]
        if self._reasoning or self._payload:
            blocks.append(Reasoning("".join(self._reasoning), self.origin, self._payload or None))
        blocks.append(Text("".join(self._text)))
        for call in self._calls:
            if call.name or call.pieces:
                origin = self.origin if call.payload else ""
                arguments = "".join(call.pieces)
                blocks.append(ToolCall(call.id, call.name, arguments, origin, call.payload))
        return blocks
