"""Three-way merge, by lines. No I/O.

Unlike git's, it merges changes to neighbouring lines: sessions in one file often make those.
"""

import io
from typing import NamedTuple

from outlast.workspace import text


class Hunk(NamedTuple):
    """The base's lines from `start` up to `end` become `lines`."""

    start: int
    end: int
    lines: list[bytes]


class Overlap(NamedTuple):
    line: int  # in ours, from 1; 0 for the file as a whole
    ours: str = ""
    theirs: str = ""


class Merged(NamedTuple):
    data: bytes  # with theirs wherever the two overlap
    overlaps: list[Overlap]


def split_lines(data: bytes) -> list[bytes]:
    return io.BytesIO(data).readlines()


def hunks(old: list[bytes], new: list[bytes]) -> list[Hunk]:
    import pygit2

    patch = pygit2.Patch.create_from(
        b"".join(old), b"".join(new), flag=pygit2.enums.DiffOption.FORCE_TEXT, context_lines=0
    )
    found = []
    for hunk in patch.hunks:
        # A range counts from 1, but an empty one names the line before it.
        start = hunk.old_start - bool(hunk.old_lines)
        first = hunk.new_start - bool(hunk.new_lines)
        found.append(Hunk(start, start + hunk.old_lines, new[first : first + hunk.new_lines]))
    return found


def merge(base: bytes, ours: bytes, theirs: bytes) -> Merged:
    if ours in (base, theirs):
        return Merged(theirs, [])
    if theirs == base:
        return Merged(ours, [])
    decoded = [found for side in (base, ours, theirs) if (found := text.decode(side))]
    if len(decoded) < 3:
        return Merged(theirs, [Overlap(0)])
    encodings = [encoding for encoding, _ in decoded]
    if all(encoding.name == "utf-8" for encoding in encodings):
        return _merge_lines(*map(split_lines, (base, ours, theirs)))
    if len(set(encodings)) > 1:
        return Merged(theirs, [Overlap(0)])
    narrow = _merge_lines(*(split_lines(raw.encode(errors="surrogatepass")) for _, raw in decoded))
    return Merged(encodings[0].encode(narrow.data.decode(errors="surrogatepass")), narrow.overlaps)


def _merge_lines(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> Merged:
    changes = sorted(
        (piece.start, piece.end, side, piece)
        for side, lines in enumerate((ours, theirs))
        for hunk in hunks(base, lines)
        for piece in _line_by_line(hunk)
    )
    merged: list[bytes] = []
    overlaps: list[Overlap] = []
    done = shift = index = 0
    while index < len(changes):
        start, end = changes[index][:2]
        sides: tuple[list[Hunk], list[Hunk]] = ([], [])
        while index < len(changes):
            *_, side, hunk = changes[index]
            other = sides[1 - side]
            if (sides[0] or sides[1]) and not (other and _collide(other[-1], hunk)):
                break
            sides[side].append(hunk)
            end, index = max(end, hunk.end), index + 1
        our_lines, their_lines = (_apply(base, start, end, side) for side in sides)
        if sides[0] and sides[1] and our_lines != their_lines:
            overlaps.append(Overlap(start + shift + 1, _show(our_lines), _show(their_lines)))
        merged += base[done:start] + (their_lines if sides[1] else our_lines)
        done, shift = end, shift + len(our_lines) - (end - start)
    return Merged(b"".join(merged + base[done:]), overlaps)


def _line_by_line(hunk: Hunk) -> list[Hunk]:
    if len(hunk.lines) != hunk.end - hunk.start:
        return [hunk]
    return [Hunk(at, at + 1, [line]) for at, line in enumerate(hunk.lines, hunk.start)]


def _collide(earlier: Hunk, later: Hunk) -> bool:
    if later.start < earlier.end or earlier.start == later.end:
        return True
    if later.start > earlier.end or not (earlier.lines and later.lines):
        return False
    # Neighbours, unless joining them would glue two lines together or repeat an insertion.
    inserts = earlier.start == earlier.end or later.start == later.end
    shared = any(map(bytes.strip, set(earlier.lines).intersection(later.lines)))
    return not earlier.lines[-1].endswith(b"\n") or (inserts and shared)


def _apply(base: list[bytes], start: int, end: int, changes: list[Hunk]) -> list[bytes]:
    lines: list[bytes] = []
    for hunk in changes:
        lines += base[start : hunk.start] + hunk.lines
        start = hunk.end
    return lines + base[start:end]


def _show(lines: list[bytes]) -> str:
    return text.plain(b"".join(lines[:40])[:4000].decode(errors="replace"))
