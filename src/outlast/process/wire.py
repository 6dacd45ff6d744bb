"""The keeper's protocol: frames of a JSON header and a raw body.

An old keeper serves a new host until it is idle, so this layout never changes. Operations and
fields are only ever added, and both sides ignore fields that they do not know. A frame with no
header is stream data, which so passes through without being parsed.
"""

import json
import struct

from outlast import errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]

MAX_FRAME_BYTES = 512 * 1024 * 1024

_SIZES = struct.Struct("<II")
_decode = json.JSONDecoder().raw_decode  # `json.loads` also runs two patterns, for white space


def frame(header: Header, body: bytes = b"") -> bytes:
    encoded = json.dumps(header).encode("ascii")
    return _SIZES.pack(len(encoded), len(body)) + encoded + body


def data_frame(data: bytes) -> bytes:
    return _SIZES.pack(0, len(data)) + data


class FrameReader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[Header, bytes]]:
        """Returns the frames that `data` completes. ValueError if they are not frames."""
        buffer = self._buffer
        buffer += data
        frames = []
        while len(buffer) >= _SIZES.size:
            header_bytes, body_bytes = _SIZES.unpack_from(buffer)
            body_start = _SIZES.size + header_bytes
            end = body_start + body_bytes
            if end > MAX_FRAME_BYTES:
                raise ValueError(f"a frame of {end} bytes is over the limit of {MAX_FRAME_BYTES}")
            if len(buffer) < end:
                break
            header = _decode(buffer[_SIZES.size : body_start].decode())[0] if header_bytes else {}
            if not isinstance(header, dict):
                raise ValueError("a frame's header is not an object")
            frames.append((header, bytes(buffer[body_start:end])))
            del buffer[:end]
        return frames


def raise_if_error(reply: Header) -> Header:
    if "error" in reply:
        raise getattr(errors, reply.get("kind", ""), errors.OutlastError)(reply["error"])
    return reply


def error_reply(error: errors.OutlastError) -> Header:
    return {"error": str(error), "kind": type(error).__name__}
