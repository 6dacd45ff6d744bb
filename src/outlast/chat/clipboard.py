"""The clipboard: an image from it, and text to it."""

import base64
import io

from outlast.errors import UsageError
from outlast.images import LIMIT_IMAGE_BYTES

MOST_PIXELS_A_SIDE = 2_000  # providers scale a larger image down, or refuse it
_OTHER_WAY = "Or save the image, and attach it with @ or drop it here."


def grab() -> dict[str, str] | list[str]:
    """An image as a request carries it, or the paths of files that were copied."""
    from PIL import Image, ImageGrab

    try:
        found = ImageGrab.grabclipboard()
    except NotImplementedError:
        raise UsageError(f"Pasting an image needs wl-paste or xclip. {_OTHER_WAY}") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise UsageError(f"The clipboard cannot be read: {error}. {_OTHER_WAY}") from None
    if found is None:
        raise UsageError("The clipboard holds no image. Paste text with your terminal's own key.")
    if isinstance(found, list):
        return found
    found.thumbnail((MOST_PIXELS_A_SIDE, MOST_PIXELS_A_SIDE))
    for kind, mode in (("png", "RGBA"), ("jpeg", "RGB")):  # a photograph is too large as a PNG
        found.convert(mode).save(file := io.BytesIO(), kind)
        if file.tell() <= LIMIT_IMAGE_BYTES:
            break
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "media_type": f"image/{kind}", "base64": data}


def copying(text: str) -> str:
    """The sequence that asks a terminal to copy a text: OSC 52, which also works over SSH."""
    return f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\x07"
