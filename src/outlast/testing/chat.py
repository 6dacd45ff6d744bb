"""The server's side of OpenAI Chat Completions."""

import secrets
from collections.abc import Iterator
from typing import Any

from outlast.messages import Usage
from outlast.testing.replies import Answer, Call, Condition, Thought
from outlast.testing.requests import (
    Json,
    Request,
    SeenCall,
    SeenMessage,
    checked_name,
    decode_arguments,
    event,
    image_at,
    require,
)

PATH = "/chat/completions"

_INVALID = "invalid_request_error"
_ERRORS: dict[Condition, tuple[int, str, str | None, str]] = {
    "invalid": (400, _INVALID, None, "Invalid request."),
    "key": (401, _INVALID, "invalid_api_key", "Incorrect API key provided."),
    "rate": (429, "tokens", "rate_limit_exceeded", "Rate limit reached on tokens per min (TPM)."),
    "overloaded": (503, "server_error", "server_error", "The server is currently overloaded."),
    "image": (400, _INVALID, "image_parse_error", "You uploaded an unsupported image."),
    "quota": (
        429,
        "insufficient_quota",
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
    ),
    "overflow": (400, _INVALID, "context_length_exceeded", ""),
}


def error(condition: Condition, message: str | None = None) -> tuple[int, Json]:
    status, kind, code, usual = _ERRORS[condition]
    details = {"message": message or usual, "type": kind, "param": None, "code": code}
    return status, {"error": details}


def overflow_message(tokens: int, limit_tokens: int) -> str:
    return (
        f"This model's maximum context length is {limit_tokens} tokens. However, your messages "
        f"resulted in {tokens} tokens. Please reduce the length of the messages."
    )


def read(body: Json, request: Request) -> None:
    require(body.get("tools") != [], "'tools' is an empty array")
    request.tools = [checked_name(tool["function"]["name"]) for tool in body.get("tools") or ()]
    for message in body["messages"]:
        role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
        require(calls != [], "'tool_calls' is an empty array")
        require(content is not None or calls, "'content': expected a string, got null")
        if role in ("system", "developer"):
            request.system += _read_content(SeenMessage("user"), content).text
            continue
        require(role in ("user", "assistant", "tool"), "unknown role")
        seen = _read_content(SeenMessage(role), content or "")
        require(role == "user" or not seen.images, "image URLs are only allowed for role 'user'")
        if role == "tool":
            seen.call = message["tool_call_id"]
        if message.get("reasoning_content"):
            seen.reasoning.append(message["reasoning_content"])
        for call in calls or ():
            require(len(call["id"]) <= 40, "a call's id is longer than 40 characters")
            require(call["type"] == "function", "a call's type must be 'function'")
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            seen.calls.append(SeenCall(call["id"], name, decode_arguments(arguments)))
        request.messages.append(seen)


def _read_content(seen: SeenMessage, content: Any) -> SeenMessage:
    if isinstance(content, str):
        seen.text = content
        return seen
    require(content, "'content' is an empty array")
    for part in content:
        if part["type"] == "image_url":
            seen.images.append(image_at(part["image_url"]["url"]))
        else:
            require(part["type"] == "text", "unknown type of content part")
            seen.text += part["text"]
    return seen


def stream(answer: Answer, usage: Usage, body: Json) -> Iterator[bytes]:
    head = {
        "id": "chatcmpl-" + secrets.token_hex(8),
        "object": "chat.completion.chunk",
        "created": 0,
        "model": body["model"],
    }

    def chunk(delta: Json, finish: str | None = None) -> bytes:
        return event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk({"role": "assistant", "content": ""})
    calls = 0
    for part in answer.parts:
        if isinstance(part, Call):
            call_id = part.id or "call_" + secrets.token_hex(12)
            function = {"name": part.name, "arguments": ""}
            opening = {"index": calls, "id": call_id, "type": "function", "function": function}
            yield chunk({"tool_calls": [opening]})
            for piece in answer.pieces(part.arguments):
                yield chunk({"tool_calls": [{"index": calls, "function": {"arguments": piece}}]})
            calls += 1
        elif isinstance(part, Thought):
            yield from (chunk({"reasoning_content": piece}) for piece in answer.pieces(part.text))
        else:
            yield from (chunk({"content": piece}) for piece in answer.pieces(part))
    if answer.ending == "error":
        yield event(error("overloaded")[1])
    if answer.ending != "whole":
        return
    finishes = {"length": "length", "refused": "content_filter"}
    yield chunk({}, finishes.get(answer.stop, "tool_calls" if calls else "stop"))
    if (body.get("stream_options") or {}).get("include_usage"):
        counts = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        }
        yield event({**head, "choices": [], "usage": counts})
    yield b"data: [DONE]\n\n"
