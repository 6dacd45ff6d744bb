"""`read`: a page of a text file, an image, or a folder's listing."""

import asyncio
import base64
import os
import stat
from typing import Annotated, BinaryIO, NamedTuple

from msgspec import Meta

from outlast.agent.instructions import nested_instructions
from outlast.errors import ToolError
from outlast.images import LIMIT_IMAGE_BYTES, media_type_of
from outlast.messages import Image
from outlast.system.beneath import open_folder
from outlast.tools.base import LIMIT_BYTES, LIMIT_LINES, Arguments, Call, Outcome, Tool
from outlast.workspace import pages, text
from outlast.workspace.files import open_regular
from outlast.workspace.paths import Place, for_reading, is_valid_text
from outlast.workspace.versions import ABSENT, FILE_LIMIT_BYTES, make_version, printable, split

ON_LOOP_BYTES = 128_000  # up to here, reading takes less time than handing it to a thread


class ReadArguments(Arguments):
    path: str
    offset: Annotated[int, Meta(description="First line, from 1")] = 1
    limit: Annotated[int, Meta(description="Number of lines")] = LIMIT_LINES


class Reading(NamedTuple):
    outcome: Outcome
    version: str | None = None
    data: bytes = b""
    to_the_end: bool = True


class Read(Tool[ReadArguments, ReadArguments]):
    name = "read"
    description = (
        "Read a text file (at most 2000 lines or 50 KB at a time), view an image, or list a "
        "folder. Paths are relative to the workspace."
    )
    arguments = ReadArguments
    kind = "read"
    parallel = True

    async def perform(self, call: Call, plan: ReadArguments) -> Outcome:
        session = call.session
        place = for_reading(session, plan.path)
        if plan.offset < 0 or plan.limit < 0:
            raise ToolError("`offset` counts lines from 1, and `limit` must be positive.")
        window = max(plan.offset, 1), min(plan.limit or LIMIT_LINES, LIMIT_LINES)
        try:
            reading = _read(place, *window, ON_LOOP_BYTES)
            reading = reading or await asyncio.to_thread(_read, place, *window, None)
        except FileNotFoundError:
            reading = Reading(Outcome(await asyncio.to_thread(_missing, place), True), ABSENT)
        except OSError as error:
            raise ToolError(f"Cannot read {place.shown}: {error.strerror}.") from None
        assert reading is not None
        outcome, version, data, to_the_end = reading
        # A glance at part of a file does not show what others have changed since the last read.
        news = to_the_end or not session.state.seen.get(place.path)
        if version is not None and news and place.inside and is_valid_text(place.path):
            outcome.seen = {place.path: version}
            session.workspace.remember(version, data)
        if not outcome.failed:
            outcome.text += nested_instructions(session, place.real)
        return outcome


def _read(place: Place, offset: int, limit: int, quick_bytes: int | None) -> Reading | None:
    """None if it is more than `quick_bytes` of work."""
    above, name = split(place.path)
    with open_folder(place.root, above) as folder:
        status = folder.stat(name) if name else os.stat(place.root)
        if stat.S_ISDIR(status.st_mode):
            return None if quick_bytes else Reading(Outcome(_listing(place, offset, limit)))
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{place.shown} is a pipe, socket, device or broken link, not a file.")
        if quick_bytes and status.st_size > quick_bytes:
            return None
        with open_regular(folder, name) as file:
            if status.st_size > FILE_LIMIT_BYTES:
                return Reading(_large(place, file, status.st_size, offset, limit))
            data = file.read(status.st_size + 1)
            if len(data) != status.st_size:
                data += file.read(FILE_LIMIT_BYTES)
    version = make_version(status.st_mode, data)
    if media_type := media_type_of(data):
        return Reading(_image(place, media_type, data, len(data)), version)
    if (decoded := text.decode(data)) is None:
        return Reading(_binary(place, len(data)), version, data)
    page = pages.of_text(decoded[1], offset, limit, LIMIT_BYTES)
    return Reading(Outcome(page.text), version, data, page.to_the_end)


def _large(place: Place, file: BinaryIO, size_bytes: int, offset: int, limit: int) -> Outcome:
    start = file.read(text.SNIFF_BYTES)
    if media_type := media_type_of(start):
        return _image(place, media_type, b"", size_bytes)
    if (encoding := text.encoding_of(start)) is None:
        return _binary(place, size_bytes)
    return Outcome(pages.of_stream(file, encoding, offset, limit, LIMIT_BYTES).text)


def _image(place: Place, media_type: str, data: bytes, size_bytes: int) -> Outcome:
    about = f"{place.shown} is an image ({media_type}, {size_bytes:,} bytes)"
    if size_bytes > LIMIT_IMAGE_BYTES:
        return Outcome(f"{about}, over the limit of {LIMIT_IMAGE_BYTES:,}. Shrink a copy.", True)
    return Outcome(f"{about}.", images=(Image(media_type, base64.b64encode(data).decode()),))


def _binary(place: Place, size_bytes: int) -> Outcome:
    return Outcome(
        f"{place.shown} is binary ({size_bytes:,} bytes): it has NUL bytes, as UTF-16 without a "
        "byte order mark also does. Inspect it with a command such as `file` or `xxd`."
    )


def _listing(place: Place, offset: int, limit: int) -> str:
    with os.scandir(place.real) as entries:
        names = sorted(printable(e.name) + "/" * e.is_dir(follow_symlinks=False) for e in entries)
    if not names:
        return f"{place.shown} is an empty folder."
    page = pages.of_text("\n".join(names), offset, limit, LIMIT_BYTES)
    return f"{place.shown} is a folder:\n{page.text}"


def _missing(place: Place) -> str:
    import difflib

    above, name = os.path.split(place.real)
    try:
        names = {each.lower(): each for each in os.listdir(above)[:5000]}
    except OSError:
        return f"{place.shown} does not exist, nor does its folder. Find it with `search`."
    close = [printable(names[each]) for each in difflib.get_close_matches(name.lower(), names)]
    hint = f"Its folder has {', '.join(close)}." if close else "Find it with `search`."
    return f"{place.shown} does not exist. {hint}"


TOOL = Read()
