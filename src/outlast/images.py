"""The images that a model takes, and one as a request carries it."""

import base64

from outlast.errors import UsageError

LIMIT_IMAGE_BYTES = 3_750_000  # 5 MB once encoded: the smallest limit among the providers
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


def media_type_of(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)


def read_image(path: str) -> dict[str, str]:
    try:
        with open(path, "rb") as file:
            data = file.read(LIMIT_IMAGE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the image {path}: {error.strerror}.") from None
    return image_of(data, path)


def image_of(data: bytes, name: str) -> dict[str, str]:
    if (media_type := media_type_of(data)) is None:
        raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    if len(data) > LIMIT_IMAGE_BYTES:
        raise UsageError(f"{name} is over {LIMIT_IMAGE_BYTES / 1e6:g} MB. Scale it down.")
    return {"type": "image", "media_type": media_type, "base64": base64.b64encode(data).decode()}
