"""What a script can answer with. Every builder works on all three wires."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from outlast.messages import Usage

Stop = Literal["done", "length", "refused"]
Ending = Literal["whole", "error", "drop", "stall", "close"]
Condition = Literal["invalid", "key", "quota", "rate", "overloaded", "overflow", "image"]


class Call(Struct, frozen=True):
    name: str
    arguments: str
    id: str | None = None


class Thought(Struct, frozen=True):
    text: str


Part = str | Call | Thought


class Answer(Struct, frozen=True):
    parts: tuple[Part, ...]
    usage: Usage | None = None
    stop: Stop = "done"
    pace_s: float = 0
    chunk_chars: int | None = None
    ending: Ending = "whole"

    def pieces(self, text: str) -> list[str]:
        size = self.chunk_chars
        return [text[i : i + size] for i in range(0, len(text), size)] if size else [text]


class Failure(Struct, frozen=True):
    """An HTTP error. Each wire supplies its provider's status and words for the condition."""

    condition: Condition
    message: str | None = None
    status: int | None = None
    headers: Mapping[str, str] = {}


class Raw(Struct, frozen=True):
    chunks: tuple[bytes, ...]
    status: int
    headers: Mapping[str, str]
    pace_s: float


class Attempts(Struct, frozen=True):
    replies: tuple[Scripted, ...]


Scripted = Part | Sequence[Part] | Answer | Failure | Raw | Attempts


def call(name: str, /, **arguments: Any) -> Call:
    """A tool call, such as `call("shell", command="ls")`."""
    return Call(name, msgspec.json.encode(arguments).decode())


def raw_call(name: str, arguments: str, *, id: str | None = None) -> Call:
    """A tool call with exactly this argument text, valid JSON or not, and this id."""
    return Call(name, arguments, id)


def think(text: str) -> Thought:
    """Reasoning: signed, encrypted or plain, as the wire has it."""
    return Thought(text)


def reply(
    *parts: Part,
    usage: Usage | None = None,
    stop: Stop = "done",
    pace_s: float = 0,
    chunk_chars: int | None = None,
) -> Answer:
    """A reply in deltas of `chunk_chars`, with `pace_s` between events."""
    return Answer(parts, usage, stop, pace_s, chunk_chars or (8 if pace_s else None))


def stream_error(*parts: Part) -> Answer:
    """The parts, then an overload error inside the HTTP 200 response."""
    return Answer(parts, ending="error")


def drop(*parts: Part) -> Answer:
    """The parts, the last unfinished (a thought gets no signature), then a broken connection."""
    return Answer(parts, ending="drop")


def stall(*parts: Part) -> Answer:
    """The parts, the last unfinished, then silence until the client leaves."""
    return Answer(parts, ending="stall")


def early_close(*parts: Part) -> Answer:
    """The parts, then a response that ends cleanly but lacks the final event."""
    return Answer(parts, ending="close")


def http_error(
    status: int, message: str = "Scripted error.", headers: Mapping[str, str] | None = None
) -> Failure:
    return Failure("overloaded" if status >= 500 else "invalid", message, status, headers or {})


def rate_limited(retry_after_s: float | None = None) -> Failure:
    headers = {} if retry_after_s is None else {"Retry-After": f"{retry_after_s:g}"}
    return Failure("rate", headers=headers)


def overloaded() -> Failure:
    return Failure("overloaded")


def quota_exhausted() -> Failure:
    return Failure("quota")


def image_rejected() -> Failure:
    return Failure("image")


def raw(
    *chunks: bytes | str,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    pace_s: float = 0,
) -> Raw:
    """Exactly these HTTP chunks, as `text/event-stream` unless `headers` says otherwise."""
    encoded = tuple(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    return Raw(encoded, status, headers or {}, pace_s)


def attempts(first: Scripted, *later: Scripted) -> Attempts:
    """One reply for each try at the same step of the same task. The last one repeats."""
    return Attempts((first, *later))


def settle(scripted: Scripted, attempt: int = 0) -> Answer | Failure | Raw:
    if isinstance(scripted, Attempts):
        return settle(scripted.replies[min(attempt, len(scripted.replies) - 1)], attempt)
    if isinstance(scripted, Answer | Failure | Raw):
        return scripted
    parts = (scripted,) if isinstance(scripted, Part) else tuple(scripted)
    for part in parts:
        if not isinstance(part, Part):
            raise TypeError(f"a reply is made of text, call() and think(), not {part!r}")
    return Answer(parts)
