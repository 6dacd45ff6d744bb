"""The server's side of OpenAI Responses. It stores nothing, as with `store: false`."""

import secrets
from collections.abc import Generator, Iterator
from typing import Any

from outlast.messages import Usage
from outlast.testing import chat
from outlast.testing.replies import Answer, Call, Part, Thought
from outlast.testing.requests import (
    Json,
    Rejected,
    Request,
    SeenCall,
    SeenMessage,
    checked_name,
    decode_arguments,
    event,
    image_at,
    require,
    sign,
)

PATH = "/responses"
error = chat.error


def overflow_message(tokens: int, limit_tokens: int) -> str:
    return "Your input exceeds the context window of this model. Please adjust your input and try again."  # noqa: E501


def read(body: Json, request: Request) -> None:
    request.system = body.get("instructions") or ""
    request.tools = [checked_name(t.get("name") or t["type"]) for t in body.get("tools") or ()]
    require(len(body.get("prompt_cache_key") or "") <= 64, "'prompt_cache_key' is too long")
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    messages, open_reasoning = request.messages, None
    for item in items:
        kind, role = item.get("type", "message"), item.get("role")
        if kind in ("reasoning", "function_call") or role == "assistant":
            if not messages or messages[-1].role != "assistant":
                messages.append(SeenMessage("assistant"))
            _read_output(messages[-1], kind, item)
            open_reasoning = item["id"] if kind == "reasoning" else None
        elif open_reasoning:
            break
        elif kind == "function_call_output":
            messages.append(SeenMessage("tool", call=item["call_id"]))
            _read_content(messages[-1], item["output"], "input_text")
        elif role in ("system", "developer"):
            request.system += _read_content(SeenMessage("user"), item["content"], "input_text").text
        else:
            require(kind == "message" and role == "user", f"unknown input item {kind!r}")
            messages.append(_read_content(SeenMessage("user"), item["content"], "input_text"))
    if open_reasoning:
        raise Rejected(
            f"Item '{open_reasoning}' of type 'reasoning' was provided "
            "without its required following item."
        )


def _read_output(seen: SeenMessage, kind: str, item: Json) -> None:
    if kind == "reasoning":
        text = "".join(part["text"] for part in item["summary"])
        require(item.get("encrypted_content"), "Items are not persisted when `store` is false.")
        require(
            item["encrypted_content"] == sign("responses", item["id"] + text),
            "The encrypted content could not be verified.",
        )
        seen.reasoning.append(text)
    elif kind == "function_call":
        require(len(item["call_id"]) <= 64, "'call_id' is longer than 64 characters")
        require((item.get("id") or "fc").startswith("fc"), "Expected an ID that begins with 'fc'.")
        arguments = decode_arguments(item["arguments"])
        seen.calls.append(SeenCall(item["call_id"], item["name"], arguments))
    else:
        _read_content(seen, item["content"], "output_text")


def _read_content(seen: SeenMessage, content: Any, text_type: str) -> SeenMessage:
    for part in [{"type": text_type, "text": content}] if isinstance(content, str) else content:
        if part["type"] == "input_image" and seen.role != "assistant":
            seen.images.append(image_at(part["image_url"]))
        else:
            require(part["type"] == text_type, f"this content part must be {text_type!r}")
            seen.text += part["text"]
    return seen


def stream(answer: Answer, usage: Usage, body: Json) -> Iterator[bytes]:
    for number, data in enumerate(_events(answer, usage, body)):
        yield event({**data, "sequence_number": number})


def _events(answer: Answer, usage: Usage, body: Json) -> Iterator[Json]:
    response = {
        "id": "resp_" + secrets.token_hex(12),
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": "in_progress",
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    yield {"type": "response.created", "response": response}
    output = []
    for index, part in enumerate(answer.parts):
        item, closing = yield from _open_item(answer, part, index)
        if answer.ending in ("drop", "stall") and index == len(answer.parts) - 1:
            return
        yield from closing
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
        output.append(item)
    if answer.ending == "error":
        failed = {**response, "status": "failed", "error": error("overloaded")[1]["error"]}
        yield {"type": "response.failed", "response": failed}
    if answer.ending != "whole":
        return
    reason = {"length": "max_output_tokens", "refused": "content_filter"}.get(answer.stop)
    status = "incomplete" if reason else "completed"
    ending = {
        "status": status,
        "output": output,
        "incomplete_details": reason and {"reason": reason},
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": 0},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }
    yield {"type": f"response.{status}", "response": {**response, **ending}}


def _open_item(
    answer: Answer, part: Part, index: int
) -> Generator[Json, None, tuple[Json, list[Json]]]:
    """Yields an item's opening and deltas; returns the whole item and the events that close it."""
    suffix = secrets.token_hex(12)
    item: Json
    place: Json
    if isinstance(part, Call):
        item = {"type": "function_call", "id": "fc_" + suffix, "name": part.name, "arguments": ""}
        item |= {"call_id": part.id or "call_" + suffix, "status": "in_progress"}
        text, name, place, holder, piece = part.arguments, "function_call_arguments", {}, "", None
        whole: Json = {"arguments": text, "status": "completed"}
        done = {"arguments": text, "name": part.name}
    elif isinstance(part, Thought):
        item = {"type": "reasoning", "id": "rs_" + suffix, "summary": []}
        text, name, place = part.text, "reasoning_summary_text", {"summary_index": 0}
        holder, piece = "reasoning_summary_part", {"type": "summary_text", "text": text}
        whole = {"summary": [piece], "encrypted_content": sign("responses", item["id"] + text)}
        done = {"text": text}
    else:
        item = {"type": "message", "id": "msg_" + suffix, "role": "assistant", "content": []}
        item["status"] = "in_progress"
        text, name, place = part, "output_text", {"content_index": 0, "logprobs": []}
        holder, piece = "content_part", {"type": "output_text", "text": text, "annotations": []}  # type: ignore[dict-item]
        whole, done = {"content": [piece], "status": "completed"}, {"text": text}
    place |= {"item_id": item["id"], "output_index": index}
    yield {"type": "response.output_item.added", "output_index": index, "item": item}
    closing = [{"type": f"response.{name}.done", **place, **done}]
    if piece:
        yield {"type": f"response.{holder}.added", **place, "part": {**piece, "text": ""}}
        closing.append({"type": f"response.{holder}.done", **place, "part": piece})
    for delta in answer.pieces(text):
        yield {"type": f"response.{name}.delta", **place, "delta": delta}
    return item | whole, closing
