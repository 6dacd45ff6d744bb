"""Messages between sessions, and from the user."""

from collections.abc import Sequence

from outlast.errors import Refused
from outlast.messages import Image

LIMIT_USER_CHARS = 4_000_000
LIMIT_IMAGES = 20


def check_size(text: str, images: Sequence[Image] = ()) -> None:
    if len(text) > LIMIT_USER_CHARS or len(images) > LIMIT_IMAGES:
        raise Refused(
            f"A message may hold {LIMIT_USER_CHARS:,} characters and {LIMIT_IMAGES} images. "
            "Save the rest in the workspace, and name the file."
        )
