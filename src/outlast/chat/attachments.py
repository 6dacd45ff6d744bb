"""What goes with a message: the files that it mentions with `@`, and the output of `!` commands."""

import html
import os
import re
import stat
from typing import NamedTuple

from outlast.config.text import decode
from outlast.errors import UsageError
from outlast.images import media_type_of, read_image

LIMIT_FILE_BYTES = 256 * 1024
INSTRUCTIONS = "instructions from "  # begins the name of a skill's block
MOST_FOLDER_ENTRIES = 500

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))')
_OPENING = re.compile(r'\n\n<attached name="([^"\n]*)">\n')


class Attached(NamedTuple):
    text: str
    images: list[dict[str, str]]


def mention(path: str) -> str:
    return f'@"{path}"' if re.search(r"\s", path) else f"@{path}"


def gather(typed: str, folder: str) -> Attached:
    """A word that names no file, such as a decorator or a handle, is left as the text it is."""
    paths: dict[str, str] = {}
    for found in _MENTION.finditer(typed):
        word = found[1] or found[2]
        for name in filter(None, (word, word.rstrip(".,;:!?)'"))):
            if os.path.exists(path := os.path.join(folder, os.path.expanduser(name))):
                paths.setdefault(os.path.normpath(path), name)
                break
    texts, images = [], []
    inside = os.path.join(os.path.realpath(folder), "")
    for path, name in paths.items():
        # A repository's link may lead to a credential, under a harmless name.
        target = os.path.realpath(path)
        if path.startswith(inside) and not os.path.join(target, "").startswith(inside):
            raise UsageError(
                f"{name} leads out of the folder, to {target}. Name that to attach it."
            )
        try:
            content = _read(path, name)
        except OSError as error:
            raise UsageError(f"Cannot attach {name}: {error.strerror}.") from None
        if content is None:
            images.append(read_image(path))
        else:
            texts.append(block(name, content))
    return Attached("".join(texts), images)


def block(name: str, content: str) -> str:
    """Its content cannot close it, and so pass for the user's own words."""
    content = re.sub(r"<(?=/?attached\b)", "&lt;", content).removesuffix("\n")
    label = html.escape(" ".join(name.split()))
    return f'\n\n<attached name="{label}">\n{content}\n</attached>'


def separate(message: str) -> tuple[str, list[str]]:
    """What was typed, and the names of what was attached to it."""
    typed, *rest = _OPENING.split(message)
    return typed, [html.unescape(name) for name in rest[::2]]


def _read(path: str, name: str) -> str | None:
    """None for an image."""
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        with os.scandir(path) as entries:
            names = sorted(entry.name + "/" * entry.is_dir() for entry in entries)
        if len(names) > MOST_FOLDER_ENTRIES:
            names[MOST_FOLDER_ENTRIES:] = [f"[and {len(names) - MOST_FOLDER_ENTRIES} more]"]
        return os.fsencode("\n".join(names)).decode(errors="replace")
    without = "Leave out the @ to name it without attaching it."
    if not stat.S_ISREG(mode):
        raise UsageError(f"{name} is not a regular file. {without}")
    with open(path, "rb") as file:
        data = file.read(LIMIT_FILE_BYTES + 1)
    if media_type_of(data):
        return None
    if len(data) > LIMIT_FILE_BYTES:
        raise UsageError(f"{name} is over {LIMIT_FILE_BYTES >> 10} KB. {without}")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text or an image. {without}") from None
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text or an image. {without}")
    return text.replace("\r\n", "\n")
