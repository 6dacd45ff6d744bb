"""Files as text, without loss. No I/O.

Only a byte order mark chooses an encoding. Everything else is UTF-8, and bytes that are not stay
as they are, as surrogates: the model sees U+FFFD in their place.
"""

import codecs
import functools
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from outlast.errors import ToolError

UNKNOWN = "\ufffd"
SNIFF_BYTES = 8000  # as far as git looks for a NUL
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_REAL_NON_ASCII = re.compile("[^\0-\x7f\ud800-\udfff]")
_MARK = "[\ud800-\udfff\ufffd]"
_WORD = re.compile("([\\w\ud800-\udfff\ufffd]+)")
# From a line's first mark to its last, with the letter before or the letter after.
_STRETCHES = [re.compile(f"({a}{_MARK}(?:.*{_MARK})?{b})") for a, b in ((".?", ""), ("", ".?"))]


class Encoding(NamedTuple):
    mark: bytes = b""
    name: str = "utf-8"

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.name == "utf-8" else "surrogatepass"

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.name, self.errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name, self.errors)


def encoding_of(data: bytes) -> Encoding | None:
    """None for a binary file."""
    found = next((Encoding(*pair) for pair in _MARKS if data.startswith(pair[0])), Encoding())
    return None if found.name == "utf-8" and b"\0" in data[:SNIFF_BYTES] else found


def decode(data: bytes) -> tuple[Encoding, str] | None:
    encoding = encoding_of(data)
    try:
        return encoding and (encoding, encoding.decode(data))
    except UnicodeDecodeError:  # a wide encoding's mark, by chance or cut short
        return None


def has_unknown_bytes(text: str) -> bool:
    return not text.isascii() and _SURROGATE.search(text) is not None


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many letters, or lines, the two begin with alike."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def line_end(text: str) -> str:
    """The usual one in this text. A lone CR ends lines only where there is no LF at all."""
    if "\n" not in text:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def plain(text: str, ending: str = "\n") -> str:
    """As the model sees it: valid, and with LF."""
    text = text.replace("\r\n", "\n")
    if ending == "\r":
        text = text.replace("\r", "\n")
    return text if text.isascii() else _SURROGATE.sub(UNKNOWN, text)


def restyle(new: str, raw: str, ending: str) -> str:
    """The model's text, with the bytes of `raw` wherever it leaves them unchanged."""
    new = plain(new, ending)
    if "\r" not in raw and not has_unknown_bytes(raw):
        return new.replace("\n", ending if "\n" not in raw else "\n")
    pieces = re.split("(\r)" if ending == "\r" else "(\r?\n)", raw)
    old_lines, old_ends, lines = pieces[::2], pieces[1::2], new.split("\n")
    places: dict[str, deque[int]] = defaultdict(deque)
    for place, line in enumerate(old_lines):
        places[plain(line)].append(place)
    kept = set(lines)
    foreign = _ForeignBytes(old_lines, [line for line in old_lines if plain(line) not in kept])
    parts, place = [], -1
    for number, line in enumerate(lines):
        same = places.get(line, deque())
        if len(lines) == len(old_lines) and (not same or plain(old_lines[number]) == line):
            place = number
        else:
            while len(same) > 1 and same[0] <= place:
                same.popleft()
            place = same[0] if same else min(place + 1, len(old_lines) - 1)
        parts.append(old_lines[place] if plain(old_lines[place]) == line else foreign.into(line))
        if number < len(lines) - 1:
            parts.append(old_ends[place] if place < len(old_ends) else ending)
    return "".join(parts)


def with_line_ends_of(data: bytes, other: bytes) -> bytes:
    raw = other.decode("latin-1")  # which gives any bytes back as they were
    return restyle(data.decode("latin-1"), raw, line_end(raw)).encode("latin-1")


class _ForeignBytes:
    """Which bytes a changed line's U+FFFD marks stand for, where the text around them says."""

    def __init__(self, old_lines: list[str], replaced: list[str]) -> None:
        self._sources = [(_WORD, replaced), (_WORD, old_lines)]
        self._sources += [(stretch, replaced) for stretch in _STRETCHES]

    @functools.cached_property
    def _spellings(self) -> list[tuple[re.Pattern[str], dict[str, set[str]]]]:
        tables = []
        for pattern, lines in self._sources:
            table = defaultdict(set)
            for piece in pattern.findall("\n".join(filter(has_unknown_bytes, lines))):
                table[plain(piece)].add(piece)
            tables.append((pattern, dict(table)))
        return tables

    def into(self, line: str) -> str:
        """A mark that could stand for several bytes stays, for `check_encodable` to refuse."""
        for pattern, spellings in self._spellings if UNKNOWN in line else ():
            pieces = pattern.split(line)
            for at in range(1, len(pieces), 2):
                known = spellings.get(plain(pieces[at]), set())
                if UNKNOWN in pieces[at] and len(known) == 1:
                    (pieces[at],) = known
            line = "".join(pieces)
        return line


def check_encodable(before: str, after: str) -> None:
    """In a file of unknown encoding, nobody can know which bytes a new letter should have."""
    if not has_unknown_bytes(before) or not (has_unknown_bytes(after) or UNKNOWN in after):
        return
    if len(_REAL_NON_ASCII.findall(after)) > len(_REAL_NON_ASCII.findall(before)):
        raise ToolError(
            "Nothing changed. The file is not UTF-8 and does not name its encoding, so only ASCII "
            f"can be added to it, and it must be plain which old {UNKNOWN} mark each new one is. "
            "Change less at a time, convert it first with `iconv`, or use a script."
        )


def rewrite(old: bytes, content: str) -> bytes:
    """A whole new content, in the encoding and line endings that the file already has."""
    decoded = decode(old) if old else None
    if decoded is None:
        return content.encode()
    encoding, raw = decoded
    if encoding.mark:
        content = content.removeprefix("\ufeff")
    # The model never sees a CRLF, so one that it writes is meant.
    text = content if "\r\n" in content else restyle(content, raw, line_end(raw))
    check_encodable(raw, text)
    return encoding.encode(text)
