"""An editor's prompt, as the text and images of one message."""

import base64
from collections.abc import Sequence
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from outlast.errors import UsageError
from outlast.images import image_of


def message_of(blocks: Sequence[object]) -> tuple[str, list[dict[str, str]]]:
    """A mention stays where it is in the sentence. What the editor attached to it comes last."""
    words, attached, images = list[str](), list[str](), []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            words.append(block.text)
        elif isinstance(block, schema.ImageContentBlock):
            images.append(_image(block.data, "The image"))
        elif isinstance(block, schema.ResourceContentBlock):
            words.append(_place(block.uri))
        elif isinstance(block, schema.EmbeddedResourceContentBlock):
            resource, place = block.resource, _place(block.resource.uri)
            words.append(place)
            if isinstance(resource, schema.TextResourceContents):
                attached.append(f'<attached from="{place}">\n{resource.text}\n</attached>')
            elif (resource.mime_type or "").startswith("image/"):
                images.append(_image(resource.blob, place))
            elif urlsplit(resource.uri).scheme != "file":
                raise UsageError(f"{place} is not text or an image. Save it, and name the file.")
        else:
            raise UsageError("Outlast takes text, images and files, but not audio.")
    return "\n\n".join(filter(None, [_sentence(words), *attached])), images


def _sentence(words: list[str]) -> str:
    pieces = words[:1]
    for word in filter(None, words[1:]):
        is_apart = pieces[-1][-1:].isspace() or word[0].isspace()
        pieces.append(word if is_apart else " " + word)
    return "".join(pieces)


def _place(uri: str) -> str:
    try:
        parts = urlsplit(uri)
    except ValueError:
        raise UsageError(f"{uri[:200]!r} is not a URI.") from None
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        return uri
    return url2pathname(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(encoded: str, name: str) -> dict[str, str]:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        data = b""
    return image_of(data, name)
