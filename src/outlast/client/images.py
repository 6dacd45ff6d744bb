"""An image file, as a request carries it."""

import base64

from outlast.errors import UsageError

LIMIT_IMAGE_BYTES = 3_750_000  # 5 MB once encoded: the smallest limit among the providers


def media_type_of(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    signatures = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}
    return next(
        (f"image/{kind}" for mark, kind in signatures.items() if data.startswith(mark)), None
    )


def read_image(path: str) -> dict[str, str]:
    try:
        with open(path, "rb") as file:
            data = file.read(LIMIT_IMAGE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the image {path}: {error.strerror}.") from None
    if (media_type := media_type_of(data)) is None:
        raise UsageError(f"{path} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    if len(data) > LIMIT_IMAGE_BYTES:
        raise UsageError(f"{path} is over {LIMIT_IMAGE_BYTES / 1e6:g} MB. Scale it down.")
    return {"type": "image", "media_type": media_type, "base64": base64.b64encode(data).decode()}
