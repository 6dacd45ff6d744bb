"""The evidence that a command was started, and how it ended: its files in the home's spools.

    ID.claim   a hard link to the identity file of the wrapper that took it
    ID.exit    its exit record
    ID.out     its output (see `spool`)

A link is made whole or not at all, fails if the name is taken, and needs only its folder synced.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from outlast.faults import fault_point
from outlast.home import Home
from outlast.process.identity import Identity
from outlast.system import disk

OUTPUT_SUFFIXES = ("out", "out.tail", "err", "err.tail")
KEPT_OUTPUT_BYTES = 256 * 1024 * 1024
KEPT_OUTPUT_FILES = 2000

# Capitals are escaped too, for file systems that ignore case.
_UNSAFE = re.compile(r"[^a-z0-9_-]")


def path(home: Home, command_id: str, suffix: str) -> str:
    name = _UNSAFE.sub(lambda match: "%" + match[0].encode().hex("%"), command_id)
    return f"{home.spools}{os.sep}{name}.{suffix}"


def claimed_ids(home: Home) -> list[str]:
    return [unquote(name[:-6]) for name in os.listdir(home.spools) if name.endswith(".claim")]


class Claimant:
    """A wrapper's means of claiming commands."""

    def __init__(self, home: Home, wrapper: Identity) -> None:
        self._home = home
        self._wrapper = wrapper
        self._card = _card_path(home, wrapper)
        self._written = False

    def prepare(self) -> None:
        if not self._written:
            with open(self._card, "wb", buffering=0) as file:
                file.write(json.dumps(self._wrapper).encode("ascii"))
                disk.sync_file(file.fileno())
            self._written = True

    def claim(self, command_id: str) -> None:
        """Durable on return. FileExistsError if the command has been claimed before."""
        self.prepare()
        fault_point("wrapper.claim.before")
        os.link(self._card, path(self._home, command_id, "claim"))
        try:
            disk.sync_folder(self._home.spools)
        except OSError:
            self.withdraw(command_id)
            raise
        fault_point("wrapper.claim.after")

    def withdraw(self, command_id: str) -> None:
        _remove([path(self._home, command_id, "claim")])


def remove_card(home: Home, wrapper: Identity) -> None:
    _remove([_card_path(home, wrapper)])


def read_claim(home: Home, command_id: str) -> Identity | None:
    try:
        with open(path(home, command_id, "claim"), "rb") as file:
            return Identity(*json.load(file))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):  # damaged, and still proof that somebody claimed it
        return Identity(0, 0, "unknown")


def write_exit(home: Home, command_id: str, fields: dict[str, Any]) -> None:
    fault_point("wrapper.exit.before")
    with open(path(home, command_id, "exit"), "wb", buffering=0) as file:
        file.write(json.dumps(fields).encode("ascii"))
    fault_point("wrapper.exit.after")


def read_exit(home: Home, command_id: str) -> dict[str, Any] | None:
    try:
        with open(path(home, command_id, "exit"), "rb") as file:
            fields: dict[str, Any] = json.load(file)
    except (FileNotFoundError, ValueError):  # none, or cut short by a crash
        return None
    return fields


def sync_results(home: Home, command_ids: Iterable[str]) -> None:
    """Makes outputs and exit records durable, unless the host has stored and dropped them."""
    uncollected = [each for each in command_ids if os.path.exists(path(home, each, "exit"))]
    for command_id in uncollected:
        for suffix in (*OUTPUT_SUFFIXES, "exit"):
            with contextlib.suppress(OSError), open(path(home, command_id, suffix), "r+b") as file:
                disk.sync_file(file.fileno())
    if uncollected:
        with contextlib.suppress(OSError):
            disk.sync_folder(home.spools)


def drop(home: Home, command_id: str, keep_output: bool) -> None:
    suffixes = ("claim", "exit", *(() if keep_output else OUTPUT_SUFFIXES))
    _remove(path(home, command_id, suffix) for suffix in suffixes)


def prune(home: Home) -> None:
    """Removes dead wrappers' identity files, and the oldest dropped outputs beyond the bounds."""
    names = set(os.listdir(home.spools))
    unclaimed = []
    for name in names:
        stem, _, suffix = name.partition(".")
        file = os.path.join(home.spools, name)
        with contextlib.suppress(OSError, ValueError, TypeError):
            if suffix == "wrapper":
                with open(file, "rb") as card:
                    wrapper = Identity(*json.load(card))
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


def _card_path(home: Home, wrapper: Identity) -> str:
    # Named apart from any earlier boot's, whose links are still evidence.
    return path(home, f"{wrapper.pid}-{wrapper.started}-{wrapper.boot[:8]}", "wrapper")


def _remove(paths: Iterable[str]) -> None:
    for each in paths:
        # On Windows a reader may have it open. `prune` gets it later.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.remove(each)
