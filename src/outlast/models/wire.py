"""What the three wire protocols have in common: their two roles, and JSON that cannot fail."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from outlast.messages import Block, Endpoint, Image, ToolMessage, ToolSpec, Usage, UserMessage

Json = dict[str, Any]
OnDelta = Callable[[Literal["text", "reasoning", "reset"], str], None]
Stop = Literal["done", "length", "refused"]


class Encoder(ABC):
    """Writes one conversation's request. What it has written never changes.

    It is given only valid histories: `Conversation` pairs the calls and fills in what is empty.
    """

    path: str
    history_field = "messages"

    def __init__(self, endpoint: Endpoint, cache_key: str) -> None:
        self.endpoint = endpoint
        self.cache_key = cache_key
        self.history = bytearray()
        self.closing = b""  # ends whatever `history` leaves open
        self._origin = f"{endpoint.model} {endpoint.wire} {endpoint.base_url}"

    @property
    def origin(self) -> str:
        """Marks the next reply's payloads. Only those that bear it are sent back at this point."""
        return self._origin

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def write(self, item: Json) -> None:
        if self.history:
            self.history += b","
        self.history += dump(item)

    @abstractmethod
    def begin(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        """The fields that every request needs."""

    @abstractmethod
    def extras(self) -> Json:
        """Fields that help, laid over those of `begin`. One that a server refuses is left out."""

    @abstractmethod
    def user(self, message: UserMessage) -> None: ...

    @abstractmethod
    def assistant(self, blocks: Sequence[Block]) -> None: ...

    @abstractmethod
    def results(self, messages: Sequence[ToolMessage]) -> None:
        """All the results of one reply's calls."""


class Decoder(ABC):
    """Builds one reply from its events. Raises `Reported` for an error among them."""

    def __init__(self, origin: str, on_delta: OnDelta) -> None:
        self.origin = origin
        self.usage = Usage()
        self.stop: Stop | None = None  # None until the server has said that the reply is whole
        self.ended = False  # no further event matters
        self._on_delta = on_delta

    def show(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if text:
            self._on_delta(kind, well_formed(text))

    def feed_done(self) -> None:
        """The stream said `[DONE]`."""
        self.ended = True

    @abstractmethod
    def feed(self, event: Json) -> None:
        """Takes an event, or the whole answer of a server that did not stream."""

    @abstractmethod
    def blocks(self) -> list[Block]: ...


def dump(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, as in the name of an undecodable file
        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def load(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:  # some servers cut a character in two, or write NaN or a raw tab
        return json.loads(data.decode("utf-8", "replace"), strict=False)


def well_formed(text: str) -> str:
    """Joins the halves of surrogate pairs, and replaces those left alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def as_object(arguments: str) -> Json | None:
    try:
        return msgspec.json.decode(arguments, type=dict)
    except ValueError, RecursionError:
        return None


def as_text(arguments: object) -> str:
    """Arguments should be JSON text, but some servers send the object."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else dump(arguments).decode()


def count(holder: object, *path: str) -> int:
    """A token count, or 0 where the server left it out."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, dict) else None
    return int(holder) if isinstance(holder, int | float) and 0 < holder < 2**40 else 0


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
