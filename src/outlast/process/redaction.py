"""Keeping secrets out of stored output."""

import os
import re
from collections.abc import Iterable

MASK = b"[redacted]"


class Redactor:
    """Replaces secrets in a stream, wherever its writes happen to divide them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({os.fsencode(s) for s in secrets if s}, key=len, reverse=True)
        self._held = b""
        self.has_masked = False

    def feed(self, data: bytes, last: bool = False) -> bytes:
        """Returns what is safe to store. An ending that may begin a secret waits for the rest."""
        data = self._held + data
        if not (data and self._secrets):
            return data
        safe = len(data) if last else self._unfinished_from(data, 0)
        pieces, done = [], 0
        if max(map(data.find, self._secrets)) >= 0:
            for match in re.finditer(b"|".join(map(re.escape, self._secrets)), data):
                if match.start() >= safe:
                    break
                pieces += [data[done : match.start()], MASK]
                done, self.has_masked = match.end(), True
                if done > safe:
                    safe = self._unfinished_from(data, done)
        self._held = data[safe:]
        return b"".join([*pieces, data[done:safe]])

    def _unfinished_from(self, data: bytes, start: int) -> int:
        earliest = len(data)
        for secret in self._secrets:
            at = data.find(secret[0], max(start, len(data) - len(secret) + 1))
            while 0 <= at < earliest:
                if secret.startswith(data[at:]):
                    earliest = at
                at = data.find(secret[0], at + 1)
        return earliest
