"""A command's output on disk: its head in one file and, beyond that, its tail in a ring.

Offsets count every byte of the stream, kept or not. The ring's file starts with the stream's
length so far. A file that is missing holds nothing.
"""

import contextlib
import io
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from outlast.home import Home
from outlast.process import claims
from outlast.process.redaction import Redactor

TAIL_BYTES = 1024 * 1024
# The ring is larger than the tail by one write, which a reader may be racing.
_WRITE_BYTES = 64 * 1024
_RING_BYTES = TAIL_BYTES + _WRITE_BYTES
_LENGTH_BYTES = 8

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # CSI
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # OSC and other strings
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class SpoolWriter:
    def __init__(self, path: str, head_bytes: int, secrets: Iterable[str]) -> None:
        self.total_bytes = 0
        self._lost_bytes = 0
        self._waiting = b""
        self._path = path
        self._head_bytes = max(head_bytes, 1)
        self.redactor = Redactor(secrets)
        self._head: io.FileIO | None = None
        self._ring: io.FileIO | None = None

    @property
    def unstored_bytes(self) -> int:
        return self._lost_bytes + len(self._waiting)

    def open(self) -> None:
        """Optional. Making a file is slow, and a program that is starting leaves time for it."""
        with contextlib.suppress(OSError):
            self._head = io.FileIO(self._path, "w")

    def write(self, data: bytes, last: bool = False) -> None:
        data = self._waiting + self.redactor.feed(data, last)
        if not data:
            return
        # A full disk must not stop the command. The newest bytes wait for room, after a mark.
        with contextlib.suppress(OSError):
            if self._lost_bytes:
                note = f"\n[... {self._lost_bytes:,} bytes lost to a full disk ...]\n"
                self.total_bytes += self._store(note.encode("ascii"))
                self._lost_bytes = 0
            while data:
                stored = self._store(data[:_WRITE_BYTES])
                self.total_bytes += stored
                data = data[stored:]
        self._waiting = data[-_WRITE_BYTES:]
        self._lost_bytes += len(data) - len(self._waiting)

    def close(self) -> None:
        for file in (self._head, self._ring):
            if file is not None:
                file.close()

    def _store(self, data: bytes) -> int:
        room = self._head_bytes - self.total_bytes
        if room > 0:
            self._head = self._head or io.FileIO(self._path, "w")
            return self._head.write(data[:room])
        self._ring = self._ring or io.FileIO(self._path + ".tail", "w")
        position = -room % _RING_BYTES
        self._ring.seek(_LENGTH_BYTES + position)
        stored = self._ring.write(data[: _RING_BYTES - position])
        self._ring.seek(0)
        self._ring.write((self.total_bytes + stored).to_bytes(_LENGTH_BYTES, "little"))
        return stored


@dataclass(frozen=True)
class Output:
    text: str
    # The length of the whole stream, which is the offset of whatever comes next.
    total_bytes: int
    # How much, from the offset asked for, `text` leaves out.
    dropped_bytes: int
    # The file that holds the head of the stream.
    path: str


def size(home: Home, command_id: str, stream: str = "out") -> int:
    path = claims.path(home, command_id, stream)
    with contextlib.suppress(FileNotFoundError), io.FileIO(path + ".tail") as ring:
        if total := _length(ring):
            return total
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def read(
    home: Home, command_id: str, offset: int, limit_bytes: int, stream: str = "out"
) -> tuple[bytes, int]:
    """Returns bytes and the offset after them. Where `offset` was dropped, they start later."""
    path = claims.path(home, command_id, stream)
    try:
        with io.FileIO(path) as head:
            if data := _read_at(head, offset, limit_bytes):
                return data, offset + len(data)
            with io.FileIO(path + ".tail") as ring:
                # The head is complete now that there is a ring, but may have grown meanwhile.
                if data := _read_at(head, offset, limit_bytes):
                    return data, offset + len(data)
                return _read_ring(ring, os.fstat(head.fileno()).st_size, offset, limit_bytes)
    except FileNotFoundError:
        return b"", offset


def summarize(
    home: Home,
    command_id: str,
    limit_bytes: int,
    limit_lines: int,
    offset: int = 0,
    stream: str = "out",
) -> Output:
    """The output from `offset` as plain text: whole if it fits, else its head and its tail."""
    path = claims.path(home, command_id, stream)
    total = max(size(home, command_id, stream), offset)
    wanted = total - offset
    head, start = _read_span(home, command_id, offset, min(wanted, limit_bytes), stream)
    if start != offset:
        head = b""
    lines = head.splitlines(keepends=True)
    if len(head) == wanted and len(lines) <= limit_lines:
        return Output(plain_text(head), total, 0, path)

    head = b"".join(lines[: limit_lines // 2])
    if len(head) > limit_bytes // 2:
        head = head[: limit_bytes // 2]
        head = head[: head.rfind(b"\n") + 1] or re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}$", b"", head)
    start = max(offset + len(head), total - (limit_bytes - len(head)))
    tail, start = _read_span(home, command_id, start, total - start, stream)
    total = max(total, start + len(tail))
    lines = tail.splitlines(keepends=True)
    whole_lines = lines[1:] or lines
    tail = b"".join(whole_lines[-max(limit_lines - limit_lines // 2, 1) :])
    tail = re.sub(rb"^[\x80-\xbf]{1,3}", b"", tail)
    dropped = total - offset - len(head) - len(tail)
    before = plain_text(head).removesuffix("\n")
    text = f"{before}\n[... {dropped:,} bytes left out ...]\n{plain_text(tail)}"
    return Output(text.removeprefix("" if before else "\n"), total, dropped, path)


def plain_text(data: bytes) -> str:
    """Valid text from any bytes, with no control character but newline and tab."""
    text = data.decode("utf-8", "replace")
    return _ESCAPES.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def _read_span(
    home: Home, command_id: str, offset: int, limit_bytes: int, stream: str
) -> tuple[bytes, int]:
    """Consecutive bytes, across the end of the head and of the ring, and where they start."""
    span, start = b"", offset
    while len(span) < limit_bytes:
        data, end = read(home, command_id, start + len(span), limit_bytes - len(span), stream)
        if not span:
            start = end - len(data)
        if not data or end - len(data) != start + len(span):
            break
        span += data
    return span, start


def _read_ring(ring: io.FileIO, head_bytes: int, offset: int, limit: int) -> tuple[bytes, int]:
    while True:
        total = _length(ring)
        start = max(offset, total - TAIL_BYTES)
        if start >= total:
            return b"", offset
        position = (start - head_bytes) % _RING_BYTES
        count = min(limit, total - start, _RING_BYTES - position)
        data = _read_at(ring, _LENGTH_BYTES + position, count)
        oldest = _length(ring) - TAIL_BYTES
        if start >= oldest:
            return data, start + len(data)
        offset = oldest + TAIL_BYTES // 2  # the writer overtook us: get well ahead of it


def _length(ring: io.FileIO) -> int:
    return int.from_bytes(_read_at(ring, 0, _LENGTH_BYTES), "little")


def _read_at(file: io.FileIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
