"""Shortening output that has not been emulated yet, without changing the screen that it leaves.

Emulation is a thousand times slower than relaying. Most of a flood need not be emulated at all:
what has scrolled away or been cleared matters only for the modes that it set.
"""

import re

_SWITCHES = re.compile(rb"(\x1b\[\?(?:1049|1047|47)[hl])")
_MODES = re.compile(rb"\x1b(?:\[\??[\d;]*[hl]|\[[\d;]*r|[=>c]|[()][0B])")
_RENDITIONS = re.compile(rb"\x1b\[[\d;:]*m")
_PRIVATE_MODES = re.compile(rb"\x1b\[\?[\d;]*[hl]")
_SWITCHES_OR_RESETS = re.compile(rb"\x1b(?:\[\?(?:\d+;){0,32}(?:1049|1047|47)(?:;\d+)*[hl]|c)")
_UPWARD = re.compile(rb"\x1b(?:\[[\d;]*[AFHfdruT]|[M8])")
_NOT_TEXT = re.compile(rb"\x1b\[[\d;]*[?A-J]")
_REGION = re.compile(rb"\x1b\[;*\d[\d;]*r")
_CLEARS = (b"\x1b[H\x1b[2J", b"\x1b[2J\x1b[H", b"\x1b[H\x1b[J")
_ERASE_AS_COLOUR = bytes.maketrans(b"K", b"m")
_MODES_AS_REGION = bytes.maketrans(b"hl=>c()", b"r" * 7)
_RENDITION_REACH_BYTES = 1024
_GLANCE_BYTES = 256


def is_only_text(data: bytes) -> bool:
    """Whether its only sequences are colours and erasing in a line. Quicker than any pattern."""
    if b"\x1b" not in data:
        return True
    if _NOT_TEXT.search(data, 0, _GLANCE_BYTES):
        return False
    bare = data.translate(_ERASE_AS_COLOUR, b"0123456789;")
    return bare.count(b"\x1b") == bare.count(b"\x1b[m")


def shorten(data: bytes, kept_lines: int, has_region: bool) -> bytes:
    """`has_region` says that only part of the screen scrolls, as things stand before `data`."""
    pieces = _SWITCHES.split(data)
    # Each screen keeps its contents while the other is shown, so each stretch is taken alone.
    for index in range(0, len(pieces), 2):
        piece = pieces[index]
        has_region = has_region or (_has_plain_modes(piece) and bool(_REGION.search(piece)))
        cut = max(0, *map(piece.rfind, _CLEARS))
        if not has_region and not _UPWARD.search(piece, gone := _scrolled_away(piece, kept_lines)):
            cut = max(cut, gone)
        pieces[index] = lasting_effects(piece[:cut]) + piece[cut:]
    return b"".join(pieces)


def shorten_text(data: bytes, kept_lines: int, has_region: bool) -> bytes:
    """`shorten`, for data that `is_only_text`."""
    cut = 0 if has_region else _scrolled_away(data, kept_lines)
    return _last_renditions(data[:cut]) + data[cut:]


def without_unseen_colours(data: bytes, shown_lines: int) -> bytes:
    """For data that `is_only_text`, with no region. Lines above the screen are kept as text."""
    cut = _scrolled_away(data, shown_lines)
    return _RENDITIONS.sub(b"", data[:cut]) + _last_renditions(data[:cut]) + data[cut:]


def ends_on_full_screen(data: bytes, began_on_it: bool) -> bool:
    switches = _SWITCHES_OR_RESETS.findall(data)
    return switches[-1].endswith(b"h") if switches else began_on_it


def abridge(data: bytes, head_bytes: int, tail_bytes: int) -> bytes:
    """The last resort, which is not exact: a program that writes so fast repaints soon."""
    start = _boundary(data, head_bytes)
    end = _boundary(data, max(start, len(data) - tail_bytes))
    return data[:start] + lasting_effects(data[start:end]) + data[end:]


def lasting_effects(data: bytes) -> bytes:
    # The last use of each sequence, in order, leaves the same modes as all of them.
    found = (_MODES if _has_plain_modes(data) else _PRIVATE_MODES).findall(data)
    modes = list(dict.fromkeys(reversed(found)))[:256]
    return b"".join(reversed(modes)) + _last_renditions(data)


def _has_plain_modes(data: bytes) -> bool:
    """False where all of its `_MODES` are private. It spares trying a pattern at every sequence."""
    return b"\x1br" in data.translate(_MODES_AS_REGION, b"0123456789;[")


def _last_renditions(data: bytes) -> bytes:
    last_escape = data.rfind(b"\x1b")
    if last_escape < 0:
        return b""
    return b"".join(_RENDITIONS.findall(data, max(last_escape - _RENDITION_REACH_BYTES, 0)))


def _scrolled_away(data: bytes, kept_lines: int) -> int:
    cut = len(data)
    for _ in range(kept_lines):
        cut = data.rfind(b"\n", 0, cut)
        if cut <= 0:
            return 0
    return cut - (data[cut - 1] == ord("\r"))


def _boundary(data: bytes, near: int) -> int:
    found = re.compile(rb"[\x1b\r\n]").search(data, near, near + 4096)
    return found.start() if found else near
