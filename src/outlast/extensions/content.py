"""What a server says, turned into what a model's provider accepts."""

import fnmatch
import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from outlast.agent.context import clip
from outlast.journal.events.extensions import Offer
from outlast.messages import Image
from outlast.tools.base import LIMIT_BYTES, Outcome

DESCRIPTION_LIMIT = 4000
SCHEMA_LIMIT_BYTES = 64 << 10
_NAME_LIMIT = 64
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_IMAGE_LIMIT_BYTES = 5_000_000  # of base64
_IMAGE_COUNT_LIMIT = 8
# Providers refuse these at the top of a tool's schema. The server still checks its arguments.
_CHOICES = ("anyOf", "oneOf", "allOf")
_NOT_AT_TOP = (*_CHOICES, "not", "enum", "$schema")


class _Listing(msgspec.Struct, rename="camel"):
    name: str
    description: str | None = None
    title: str | None = None
    input_schema: dict[str, Any] | None = None
    annotations: dict[str, Any] | None = None
    recovery: Any = None
    timeout_s: Any = msgspec.field(default=None, name="timeout_s")


class _Block(msgspec.Struct, rename="camel"):
    type: str = ""
    text: str | None = None
    data: str = ""
    mime_type: str | None = None
    uri: str = ""
    name: str | None = None
    resource: _Block | None = None


class _Result(msgspec.Struct, rename="camel"):
    content: list[_Block] | None = None
    structured_content: Any = None
    is_error: bool | None = None
    result_type: str = "complete"


def public_name(server: str, tool: str) -> str:
    if not server:
        return tool
    whole = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if plain == whole and len(plain) <= _NAME_LIMIT:
        return plain
    return f"{plain[: _NAME_LIMIT - 7]}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def to_offer(entry: object, *, users_own: bool) -> Offer:
    """Raises ValueError for a tool that cannot be offered."""
    listing = msgspec.convert(entry, _Listing)
    schema = listing.input_schema or {}
    if len(msgspec.json.encode(schema)) > SCHEMA_LIMIT_BYTES:
        raise ValueError(f"the schema of {listing.name} is over {SCHEMA_LIMIT_BYTES >> 10} KB")
    properties: dict[str, Any] = {}
    branches = [each for name in _CHOICES for each in msgspec.convert(schema.get(name, []), list)]
    for part in (*branches, schema):
        if isinstance(part, dict):
            properties |= msgspec.convert(part.get("properties") or {}, dict)
    kept = {
        key: value for key, value in schema.items() if key not in _NOT_AT_TOP and value is not None
    }
    return Offer(
        listing.name,
        (listing.description or listing.title or listing.name)[:DESCRIPTION_LIMIT],
        kept | {"type": "object", "properties": properties},
        read_only=(listing.annotations or {}).get("readOnlyHint") is True,
        repeatable=users_own and listing.recovery == "repeat",
        timeout_s=listing.timeout_s if users_own else None,
    )


def to_outcome(reply: dict[str, Any], secrets: Sequence[str]) -> Outcome:
    try:
        result = msgspec.convert(reply, _Result)
    except msgspec.ValidationError as error:
        return Outcome(f"The server ran the call, but its answer is not MCP: {error}.", True)
    if result.result_type != "complete":
        return Outcome("The tool needs input from a person, which Outlast cannot relay.", True)
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content or ():
        fits = len(block.data) <= _IMAGE_LIMIT_BYTES and len(images) < _IMAGE_COUNT_LIMIT
        if block.type == "image" and block.mime_type in _IMAGE_TYPES and fits:
            images.append(Image(block.mime_type, block.data))
        else:
            texts.append(_as_text(block))
    if not texts and result.structured_content is not None:
        texts.append(msgspec.json.encode(result.structured_content).decode())
    text = "\n".join(texts) or ("" if images else "(no output)")
    return Outcome(present(text, secrets), bool(result.is_error), tuple(images))


def present(text: str, secrets: Sequence[str]) -> str:
    return clip(redact(text, secrets), LIMIT_BYTES)


def redact(value: Any, secrets: Sequence[str]) -> Any:
    """The same JSON value, with no secret in any of its strings."""
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "[redacted]")
    elif isinstance(value, list):
        value = [redact(item, secrets) for item in value]
    elif isinstance(value, dict):
        value = {name: redact(item, secrets) for name, item in value.items()}
    return value


def _as_text(block: _Block) -> str:
    if block.resource:
        return f"[{block.resource.uri}]\n{_as_text(block.resource)}"
    if block.text is not None:
        return block.text
    if block.type == "resource_link":
        return f"[Link to {block.name or 'a resource'}: {block.uri}]"
    return f"[Left out: {block.mime_type or block.type or 'binary'} data that cannot be shown.]"
