"""How far the journal has got, kept outside it.

SQLite takes a damaged or missing write-ahead log for one that a crash cut short, and quietly goes
back to an earlier state. The mark is written after each commit and never synced, so it can lag
behind the journal but cannot be ahead of it.
"""

import contextlib
import io
import os
import struct

from outlast.errors import StorageError

_LAYOUT = struct.Struct("<qq")  # the seq and its complement, since the mark can be damaged too


class Mark:
    def __init__(self, journal: str) -> None:
        self._journal, self._path = journal, journal + "-mark"
        self._file: io.FileIO | None = None
        self._seq = 0
        with contextlib.suppress(OSError, struct.error), open(self._path, "rb") as file:
            seq, complement = _LAYOUT.unpack(file.read())
            self._seq = seq if seq == ~complement else 0

    def check(self, last_seq: int) -> None:
        """`last_seq` must have been read after this mark was."""
        if last_seq < self._seq:
            raise StorageError(
                f"The journal {self._journal} is damaged: it held {self._seq} events, and now ends "
                f"at {last_seq}. Its files are kept as they are. Restore a backup, or delete "
                f"{self._path} to go on without the rest; commands that were recorded there may "
                "then run again."
            )

    def move(self, seq: int) -> None:
        with contextlib.suppress(OSError):  # it may lag
            if self._file is None:
                self._file = io.FileIO(self._path, "r+" if os.path.exists(self._path) else "w")
            self._file.seek(0)
            self._file.write(_LAYOUT.pack(seq, ~seq))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
