"""The evidence that a command was started, and how it ended: its files in the home's spools.

    ID.claim   a hard link to the ledger of the wrapper that took it
    ID.out     its output (see `spool`)

A ledger's first line is the wrapper's identity, and each later line an id, its exit record and the
record's CRC-32. A link is made whole or not at all, fails if the name is taken, and needs only its
folder synced.
"""

import binascii
import contextlib
import errno
import functools
import io
import json
import math
import os
import re
import time
from collections.abc import Iterable
from typing import Any

from outlast.faults import fault_point
from outlast.home import Home
from outlast.process.identity import Identity
from outlast.system import disk

OUTPUT_SUFFIXES = ("out", "out.tail", "err", "err.tail")
KEPT_OUTPUT_BYTES = 256 * 1024 * 1024
KEPT_OUTPUT_FILES = 2000

# Capitals are escaped too, for file systems that ignore case.
_UNSAFE = re.compile(r"[^a-z0-9_-]")
_ESCAPED = re.compile(r"(?:%[0-9a-f]{2})+")


def path(home: Home, command_id: str, suffix: str) -> str:
    return f"{home.spools}{os.sep}{_escape(command_id)}.{suffix}"


def claimed_ids(home: Home) -> list[str]:
    names = [name[:-6] for name in os.listdir(home.spools) if name.endswith(".claim")]
    return [_ESCAPED.sub(_unescape, name) for name in names]


class Ledger:
    """A wrapper's means of claiming commands and recording their exits."""

    def __init__(self, home: Home, wrapper: Identity) -> None:
        self._home = home
        self._wrapper = wrapper
        self._path = _ledger_path(home, wrapper)
        self._exists = False
        self._recorded: set[str] = set()
        self._unsynced: list[tuple[float, str]] = []

    def create(self) -> None:
        if not self._exists:
            self._write("w", json.dumps(self._wrapper), sync=True)
            self._exists = True

    def claim(self, command_id: str) -> None:
        """Durable on return. FileExistsError if the command is claimed already."""
        self.create()
        fault_point("wrapper.claim.before")
        os.link(self._path, path(self._home, command_id, "claim"))
        fault_point("wrapper.claim.unsynced")
        try:
            if command_id in self._recorded:  # it was dropped, and its id is being used again
                self._write("a", _entry(command_id) + "null", sync=True)
            disk.sync_folder(self._home.spools)
        except OSError:
            self.withdraw(command_id)
            raise
        fault_point("wrapper.claim.after")

    def withdraw(self, command_id: str) -> None:
        _remove([path(self._home, command_id, "claim")])

    def record_exit(self, command_id: str, fields: dict[str, Any]) -> None:
        """It survives any kill from here on, and a power cut once `sync` has been called."""
        self._recorded.add(command_id)
        self._unsynced.append((time.monotonic(), command_id))
        fault_point("wrapper.exit.before")
        record = json.dumps(fields)
        checksum = binascii.crc32(record.encode("ascii"))
        self._write("a", f"{_entry(command_id)}{record} {checksum}", sync=False)
        fault_point("wrapper.exit.after")

    @property
    def is_synced(self) -> bool:
        return not self._unsynced

    def sync(self, exited_by: float = math.inf) -> None:
        """Passes over the commands whose results the host has stored and dropped."""
        home, finished = self._home, [each for at, each in self._unsynced if at <= exited_by]
        del self._unsynced[: len(finished)]
        uncollected = [each for each in finished if os.path.exists(path(home, each, "claim"))]
        if not uncollected:
            return
        outputs = [path(home, each, suffix) for each in uncollected for suffix in OUTPUT_SUFFIXES]
        for each in (*outputs, self._path):
            with contextlib.suppress(OSError), io.FileIO(each, "r+") as file:
                disk.sync_file(file.fileno())
        with contextlib.suppress(OSError):
            disk.sync_folder(home.spools)

    def _write(self, mode: str, text: str, sync: bool) -> None:
        # Not kept open: Windows would not let the keeper delete the links to it.
        with io.FileIO(self._path, mode) as file:
            if file.write(text.encode("ascii")) < len(text):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if sync:
                disk.sync_file(file.fileno())


def remove_ledger(home: Home, wrapper: Identity) -> None:
    """Its contents live on in the claims that link to it."""
    _remove([_ledger_path(home, wrapper)])


def read_claim(home: Home, command_id: str) -> Identity | None:
    try:
        with open(path(home, command_id, "claim"), "rb") as file:
            return Identity(*json.loads(file.readline()))
    except FileNotFoundError:
        return None
    except ValueError, TypeError:  # damaged, and still proof that somebody claimed it
        return Identity(0, 0, "unknown")


def read_exit(home: Home, command_id: str) -> dict[str, Any] | None:
    try:
        with open(path(home, command_id, "claim"), "rb") as file:
            _, found, rest = file.read().rpartition(_entry(command_id).encode("ascii"))
    except FileNotFoundError:
        return None
    record, _, checksum = rest.partition(b"\n")[0].rpartition(b" ")
    if not (found and record) or checksum != b"%d" % binascii.crc32(record):
        return None  # none, cut short by a crash, or damaged
    fields: dict[str, Any] = json.loads(record)
    return fields


def drop(home: Home, command_id: str, keep_output: bool) -> None:
    # On Windows, no link to a ledger can be deleted in the moment that its wrapper has it open.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        disk.remove(path(home, command_id, "claim"))
    if not keep_output:
        _remove(path(home, command_id, suffix) for suffix in OUTPUT_SUFFIXES)


def prune(home: Home) -> None:
    """Removes dead wrappers' ledgers, and the oldest dropped outputs beyond the bounds."""
    names = set(os.listdir(home.spools))
    unclaimed = []
    for name in names:
        stem, _, suffix = name.partition(".")
        file = os.path.join(home.spools, name)
        with contextlib.suppress(OSError, ValueError, TypeError):
            if suffix == "wrapper":
                with open(file, "rb") as ledger:
                    wrapper = Identity(*json.loads(ledger.readline()))
                if not wrapper.is_alive():
                    os.remove(file)
            elif stem + ".claim" not in names:
                status = os.stat(file)
                unclaimed.append((status.st_mtime, status.st_size, file))
    kept_bytes = 0
    for count, (_, size, file) in enumerate(sorted(unclaimed, reverse=True)):
        kept_bytes += size
        if kept_bytes > KEPT_OUTPUT_BYTES or count >= KEPT_OUTPUT_FILES:
            _remove([file])


@functools.lru_cache(maxsize=64)
def _escape(command_id: str) -> str:
    return _UNSAFE.sub(lambda match: "%" + match[0].encode().hex("%"), command_id)


def _unescape(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("%", "")).decode("utf-8", "replace")


def _entry(command_id: str) -> str:
    return f"\n{json.dumps(command_id)} "


def _ledger_path(home: Home, wrapper: Identity) -> str:
    # Named apart from any earlier boot's, whose links are still evidence.
    return path(home, f"{wrapper.pid}-{wrapper.started}-{wrapper.boot[:8]}", "wrapper")


def _remove(paths: Iterable[str]) -> None:
    for each in paths:
        # On Windows a reader may have it open. `prune` gets it later.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.remove(each)
