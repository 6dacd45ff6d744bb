"""A scripted model on loopback, for testing agents and tools without a key."""

from outlast.messages import Usage
from outlast.testing.replies import (
    Scripted,
    attempts,
    call,
    drop,
    early_close,
    http_error,
    image_rejected,
    overloaded,
    quota_exhausted,
    rate_limited,
    raw,
    raw_call,
    reply,
    stall,
    stream_error,
    think,
)
from outlast.testing.requests import Request, SeenCall, SeenMessage
from outlast.testing.server import WIRES, ScriptedModel, encode_stream

__all__ = [
    "WIRES",
    "Request",
    "Scripted",
    "ScriptedModel",
    "SeenCall",
    "SeenMessage",
    "Usage",
    "attempts",
    "call",
    "drop",
    "early_close",
    "encode_stream",
    "http_error",
    "image_rejected",
    "overloaded",
    "quota_exhausted",
    "rate_limited",
    "raw",
    "raw_call",
    "reply",
    "stall",
    "stream_error",
    "think",
]
