"""A conversation, in no provider's format. Replies are stored in these shapes."""

from typing import Any, Literal

from msgspec import Struct


def check_numbers(fields: Struct) -> None:
    """Only those that JSON holds exactly: SQLite and the system refuse more, and NaN is lost."""
    for name in fields.__struct_fields__:
        value = getattr(fields, name)
        if isinstance(value, (int, float)) and not abs(value) <= 2**53:
            raise ValueError(f"`{name}` is out of range")


class Text(Struct, frozen=True, tag="text"):
    text: str


class Image(Struct, frozen=True, tag="image"):
    media_type: str
    base64: str


class Reasoning(Struct, frozen=True, tag="reasoning", omit_defaults=True):
    """`payload` returns unchanged to the endpoint named by `origin`, and goes to no other."""

    text: str
    origin: str
    payload: dict[str, Any] | None = None


class ToolCall(Struct, frozen=True, tag="call", omit_defaults=True):
    """`id` is unique in its conversation. `arguments` is the model's text, valid JSON or not."""

    id: str
    name: str
    arguments: str
    origin: str = ""
    payload: dict[str, Any] | None = None


Block = Text | Reasoning | ToolCall


class UserMessage(Struct, frozen=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Struct, frozen=True, tag="assistant"):
    blocks: tuple[Block, ...]


class ToolMessage(Struct, frozen=True, tag="tool"):
    call: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Usage(Struct, frozen=True, omit_defaults=True):
    """`input` counts the whole prompt, its cached part included."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Reply(Struct, frozen=True):
    """A whole reply. One cut short by the output limit holds no calls."""

    blocks: tuple[Block, ...]
    usage: Usage
    stop: Literal["done", "calls", "length", "refused"]


class Endpoint(Struct, frozen=True, omit_defaults=True):
    """Where a model is. The key is never part of it: only the name of its variable."""

    model: str  # provider:name
    wire: Literal["chat", "responses", "anthropic"]
    base_url: str
    key_variable: str | None = None  # None: this endpoint is used without a key
    context_window: int | None = None  # None: look it up, or learn it from an overflow
    max_output_tokens: int | None = None
    reasoning_effort: str | None = None
    stall_timeout_s: float = 300
