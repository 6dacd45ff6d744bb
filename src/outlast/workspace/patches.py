"""Differences as text: exact patches for `git apply`, and readable ones for models and screens."""

import difflib
import os
from typing import NamedTuple

from outlast.workspace import text
from outlast.workspace.contents import Contents
from outlast.workspace.merge import split_lines
from outlast.workspace.versions import ABSENT, Change, blob_of, git_mode, printable

SHOWN_LIMIT_BYTES = 20_000
_CONTEXT_LINES = 3
_SMALL_LINE_PAIRS = 40_000  # difflib's time grows with the product of the two sides' lines


class Patch(NamedTuple):
    data: bytes
    added: int
    removed: int
    binary: bool


def make_patch(contents: Contents, change: Change) -> Patch:
    path, before, after = change
    if before and after and git_mode(before)[:2] != git_mode(after)[:2]:  # a link, and a file
        gone = make_patch(contents, Change(path, before, ABSENT))
        come = make_patch(contents, Change(path, ABSENT, after))
        return Patch(gone.data + come.data, come.added, gone.removed, gone.binary or come.binary)
    old, new = _quote("a/" + path), _quote("b/" + path)
    header = f"diff --git {old} {new}\n"
    if not before:
        header += f"new file mode {git_mode(after)}\n"
    elif not after:
        header += f"deleted file mode {git_mode(before)}\n"
    elif git_mode(before) != git_mode(after):
        header += f"old mode {git_mode(before)}\nnew mode {git_mode(after)}\n"
    elif blob_of(before) == blob_of(after):
        return Patch(b"", 0, 0, False)  # permissions that git does not record
    body = _body(contents.read(before), contents.read(after))
    if body.data:
        header += f"index {blob_of(before) or '0' * 40}..{blob_of(after) or '0' * 40}\n"
    if body.data and not body.binary:
        tab = "\t" * (" " in path and old[0] != '"')
        header += f"--- {old + tab if before else '/dev/null'}\n"
        header += f"+++ {new + tab if after else '/dev/null'}\n"
    return body._replace(data=header.encode() + body.data)


def _body(old: bytes, new: bytes) -> Patch:
    import pygit2

    if old == new:
        return Patch(b"", 0, 0, False)
    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.SHOW_BINARY)
    data, (_, added, removed) = patch.data, patch.line_stats
    start = data.find(b"\n@@ " if added or removed else b"\nGIT binary patch\n") + 1
    return Patch(data[start:], added, removed, not (added or removed))


def _shown_body(old: bytes, new: bytes) -> bytes:
    """Nearly every edit is small, and loading libgit2 for it would cost the host 10 MB."""
    before, after = split_lines(old), split_lines(new)
    head = text.shared_start(before, after)
    tail = text.shared_start(before[head:][::-1], after[head:][::-1])
    head, tail = max(head - _CONTEXT_LINES, 0), max(tail - _CONTEXT_LINES, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if len(before) * len(after) > _SMALL_LINE_PAIRS:
        return _body(old, new).data

    def span(start: int, end: int) -> bytes:
        first, count = head + start + (end > start), end - start
        return b"%d" % first if count == 1 else b"%d,%d" % (first, count)

    lines = []
    for steps in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES):
        spans = span(steps[0][1], steps[-1][2]), span(steps[0][3], steps[-1][4])
        lines.append(b"@@ -%s +%s @@\n" % spans)
        for action, start, end, new_start, new_end in steps:
            lines += [(b" " if action == "equal" else b"-") + line for line in before[start:end]]
            lines += [b"+" + line for line in after[new_start:new_end] if action != "equal"]
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _quote(path: str) -> str:
    name = os.fsencode(path)
    if printable(path) == path and not set(path) & {'"', "\\"}:
        return path
    safe = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(byte) if byte in safe else f"\\{byte:03o}" for byte in name) + '"'


def readable(contents: Contents, change: Change, limit_bytes: int = SHOWN_LIMIT_BYTES) -> str:
    """A unified diff as valid text, whatever the file's encoding, cut to the limit."""
    path, before, after = change
    old, new = (
        f"{side}/{printable(path)}" if version else "/dev/null"
        for side, version in (("a", before), ("b", after))
    )
    header = f"--- {old}\n+++ {new}\n"
    if not (contents.has(before) and contents.has(after)):
        return header + "No copy is kept of this file.\n"
    sides = [found[1] for v in (before, after) if (found := text.decode(contents.read(v)))]
    if len(sides) < 2 or any("\0" in side[: text.SNIFF_BYTES] for side in sides):
        return header + "Binary files differ.\n"
    body = _shown_body(*(text.plain(side).encode() for side in sides))
    if not body and before and after:
        return header + "Only line endings, the encoding or permissions differ.\n"
    shown = body[:limit_bytes].decode(errors="ignore")
    if len(body) > limit_bytes:
        shown = shown[: shown.rfind("\n") + 1] + "[The rest of the difference is left out.]\n"
    return header + shown
