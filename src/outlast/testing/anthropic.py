"""The server's side of Anthropic Messages."""

import re
import secrets
import zlib
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from outlast.messages import Image, Usage
from outlast.testing.replies import Answer, Call, Condition, Thought
from outlast.testing.requests import (
    Json,
    Request,
    SeenCall,
    SeenMessage,
    checked_image,
    checked_name,
    event,
    require,
    sign,
)

PATH = "/messages"

# A signature covers all that came before its block. `read` leaves that checksum for `stream`.
_PREFIX = "prefix checksum"
_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_INVALID = "invalid_request_error"
_ERRORS: dict[Condition, tuple[int, str, str]] = {
    "invalid": (400, _INVALID, "Invalid request."),
    "key": (401, "authentication_error", "invalid x-api-key"),
    "rate": (429, "rate_limit_error", "This request would exceed your organization's rate limit."),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "image": (400, _INVALID, "Could not process image"),
    "quota": (400, _INVALID, "Your credit balance is too low to access the Anthropic API."),
    "overflow": (400, _INVALID, ""),
}


def error(condition: Condition, message: str | None = None) -> tuple[int, Json]:
    status, kind, usual = _ERRORS[condition]
    return status, {"type": "error", "error": {"type": kind, "message": message or usual}}


def overflow_message(tokens: int, limit_tokens: int) -> str:
    return f"prompt is too long: {tokens} tokens > {limit_tokens} maximum"


def read(body: Json, request: Request) -> None:
    require(request.headers.get("anthropic-version"), "anthropic-version: header is required")
    require(body["max_tokens"] >= 1, "max_tokens must be at least 1")
    budget = (body.get("thinking") or {}).get("budget_tokens")
    require(
        budget is None or 1024 <= budget < body["max_tokens"],
        "thinking.budget_tokens must be at least 1024 and less than max_tokens",
    )
    tools, system = body.get("tools") or [], _blocks(body.get("system") or [])
    for tool in tools:
        require(tool["input_schema"]["type"] == "object", "input_schema.type must be 'object'")
        request.tools.append(checked_name(tool["name"]))
    request.system = "".join(map(_text, system))
    marks = sum("cache_control" in holder for holder in (body, *tools, *system))
    prefix = zlib.crc32(f"{request.system}{request.tools}".encode())
    # The provider joins consecutive messages of one role into one turn.
    for role, turn in groupby(body["messages"], lambda message: message["role"]):
        require(role in ("user", "assistant"), f"Unexpected role {role!r}")
        contents = [_blocks(message["content"]) for message in turn]
        require(all(contents), "all messages must have non-empty content")
        blocks = [block for content in contents for block in content]
        marks += sum("cache_control" in block for block in blocks)
        seen = _read_user(blocks) if role == "user" else [_read_assistant(blocks, prefix)]
        for message in seen:
            prefix = zlib.crc32(f"{message.text}{message.reasoning}".encode(), prefix)
        request.messages += seen
    body[_PREFIX] = prefix
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    require(request.messages, "at least one message is required")
    require(request.messages[0].role == "user", "the first message must use the 'user' role")
    require(request.last.role != "assistant", "The conversation must end with a user message.")


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _text(block: Json) -> str:
    require(block["type"] == "text", "this type of content block is not allowed here")
    require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    return str(block["text"])


def _image(block: Json) -> Image:
    require(len(block["source"]["data"]) <= 5 * 1024 * 1024, "image exceeds 5 MB maximum")
    return checked_image(block["source"]["media_type"], block["source"]["data"])


def _read_user(blocks: list[Json]) -> list[SeenMessage]:
    """Each text block is one message, with the images that come before it."""
    seen: list[SeenMessage] = []
    images: list[Image] = []
    for block in blocks:
        if block["type"] == "tool_result":
            require(not images, "tool_result blocks must come first")
            parts = _blocks(block.get("content") or [])
            require(parts or not block.get("is_error"), "content cannot be empty if is_error")
            text = "".join(_text(part) for part in parts if part["type"] != "image")
            shown = [_image(part) for part in parts if part["type"] == "image"]
            seen.append(SeenMessage("tool", text, images=shown, call=block["tool_use_id"]))
        elif block["type"] == "image":
            images.append(_image(block))
        else:
            seen.append(SeenMessage("user", _text(block), images=images))
            images = []
    return [*seen, SeenMessage("user", images=images)] if images else seen


def _read_assistant(blocks: list[Json], prefix: int) -> SeenMessage:
    seen = SeenMessage("assistant")
    for block in blocks:
        if block["type"] == "thinking":
            require("cache_control" not in block, "thinking blocks take no cache_control")
            require(
                block["signature"] == sign("anthropic", f"{prefix} {block['thinking']}"),
                "Invalid `signature` in `thinking` block, or bound to another conversation.",
            )
            seen.reasoning.append(block["thinking"])
        elif block["type"] == "tool_use":
            require(_CALL_ID.fullmatch(block["id"]), "tool_use.id must match '^[a-zA-Z0-9_-]+$'")
            require(isinstance(block["input"], dict), "tool_use.input must be a valid dictionary")
            seen.calls.append(SeenCall(block["id"], block["name"], block["input"]))
        elif block["type"] != "redacted_thinking":
            seen.text += _text(block)
    require(blocks[-1]["type"] != "thinking", "an assistant message cannot end with `thinking`")
    return seen


def stream(answer: Answer, usage: Usage, body: Json) -> Iterator[bytes]:
    counts = {
        "input_tokens": usage.input - usage.cache_read - usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": 1,
    }
    message = {"id": "msg_" + secrets.token_hex(12), "type": "message", "role": "assistant"}
    rest: Json = {"model": body["model"], "content": [], "stop_reason": None, "usage": counts}
    yield event({"type": "message_start", "message": {**message, **rest, "stop_sequence": None}})
    yield event({"type": "ping"})
    for index, part in enumerate(answer.parts):
        block: Json
        if isinstance(part, Call):
            call_id = part.id or "toolu_" + secrets.token_hex(12)
            block = {"type": "tool_use", "id": call_id, "name": part.name, "input": {}}
            kind, field, text = "input_json_delta", "partial_json", part.arguments
        elif isinstance(part, Thought):
            block = {"type": "thinking", "thinking": "", "signature": ""}
            kind, field, text = "thinking_delta", "thinking", part.text
        else:
            block, kind, field, text = {"type": "text", "text": ""}, "text_delta", "text", part
        yield event({"type": "content_block_start", "index": index, "content_block": block})
        for piece in answer.pieces(text):
            yield _delta(index, {"type": kind, field: piece})
        if answer.ending in ("drop", "stall") and index == len(answer.parts) - 1:
            return
        if isinstance(part, Thought):
            signature = sign("anthropic", f"{body.get(_PREFIX)} {text}")
            yield _delta(index, {"type": "signature_delta", "signature": signature})
        yield event({"type": "content_block_stop", "index": index})
    if answer.ending == "error":
        yield event(error("overloaded")[1])
    if answer.ending != "whole":
        return
    usual = "tool_use" if any(isinstance(part, Call) for part in answer.parts) else "end_turn"
    reason = {"length": "max_tokens", "refused": "refusal"}.get(answer.stop, usual)
    delta = {"stop_reason": reason, "stop_sequence": None}
    yield event({"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage.output}})
    yield event({"type": "message_stop"})


def _delta(index: int, delta: Json) -> bytes:
    return event({"type": "content_block_delta", "index": index, "delta": delta})
