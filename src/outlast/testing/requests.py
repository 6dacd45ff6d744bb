"""A request as a script sees it, whichever wire it came on, and the checks common to all wires."""

import binascii
import hashlib
import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from outlast.messages import Image

Json = dict[str, Any]

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Rejected(Exception):
    """The real provider would answer this request with 400."""


class SeenCall(Struct):
    id: str
    name: str
    arguments: Any  # decoded; the text itself if it is not JSON


class SeenMessage(Struct):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list[SeenCall] = []
    images: list[Image] = []
    reasoning: list[str] = []
    call: str | None = None  # the call that a tool message answers


class Request(Struct):
    wire: str
    body: bytes
    headers: dict[str, str]  # names in lower case
    arrived_s: float  # time.perf_counter() when the last byte was read
    connection: int = 0  # numbered in order of arrival
    replied_s: float | None = None  # time.perf_counter() just before the last byte was written
    attempt: int = 0  # earlier requests for the same step of the same task
    model: str = ""
    system: str = ""
    messages: list[SeenMessage] = []
    tools: list[str] = []  # names; the schemas are in `json`

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    @property
    def step(self) -> int:
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def last(self) -> SeenMessage:
        return self.messages[-1]

    @property
    def task(self) -> str:
        return next((message.text for message in self.messages if message.role == "user"), "")

    @property
    def results(self) -> list[str]:
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]

    @property
    def tokens(self) -> int:
        """The prompt's size: four bytes to a token, and 1,000 tokens to an image."""
        images = self.images
        return (len(self.body) - sum(len(i.base64) for i in images)) // 4 + 1000 * len(images)


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Rejected(f"tool name {name!r} does not match the pattern '^{_NAME.pattern}$'")
    return name


def checked_image(media_type: str, base64: str) -> Image:
    require(media_type in _MEDIA_TYPES, f"unsupported image media type {media_type!r}")
    try:
        require(binascii.a2b_base64(base64, strict_mode=True), "image cannot be empty")
    except ValueError:
        raise Rejected("image is not valid base64") from None
    return Image(media_type, base64)


def image_at(url: str) -> Image:
    media_type, _, base64 = url.removeprefix("data:").partition(";base64,")
    return checked_image(media_type, base64)


def decode_arguments(text: str) -> Any:
    require(isinstance(text, str), "a call's arguments must be a string")
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def check_history(request: Request) -> None:
    """Each call has its own id, and exactly one result, which comes before any other message."""
    require(request.messages, "at least one message is required")
    require(len(set(request.tools)) == len(request.tools), "tool names must be unique")
    seen: set[str] = set()
    waiting: set[str] = set()
    for message in request.messages:
        if message.role == "tool":
            if message.call not in waiting:
                raise Rejected(f"result for {message.call!r}, which is not an unanswered call")
            waiting.remove(message.call)
            continue
        if waiting:
            break
        for call in message.calls:
            if not call.id or call.id in seen:
                raise Rejected(f"call ids must be unique and not empty: {call.id!r}")
            checked_name(call.name)
            seen.add(call.id)
            waiting.add(call.id)
    require(not waiting, f"calls without a result immediately after: {sorted(waiting)}")


def sign(wire: str, text: str) -> str:
    """Needs no state, so a history stays valid across servers."""
    return hashlib.sha256(f"{wire}:{text}".encode()).hexdigest()


def event(data: Json) -> bytes:
    """A server-sent event, named after its `type` if it has one."""
    name = b"event: %b\n" % data["type"].encode() if "type" in data else b""
    return b"%bdata: %b\n\n" % (name, msgspec.json.encode(data))
