"""A handle on one terminal."""

import re
import time
from collections.abc import Sequence

import msgspec

from outlast.client.terminals import Terminals
from outlast.errors import Conflict, TimedOut
from outlast.process.records import Exit

LOOK_EVERY_S = 0.01  # at most, at a program that floods its screen


class TerminalInfo(msgspec.Struct, frozen=True):
    id: str
    owner: str  # a session's id
    command: str
    cwd: str
    columns: int
    rows: int
    running: bool
    exit: Exit | None
    hides_input: bool  # it is asking for a password


class Screen(TerminalInfo, frozen=True):
    text: str


class Terminal:
    """It lives in the keeper, and outlasts this program and the host."""

    def __init__(self, terminals: Terminals, terminal_id: str) -> None:
        self.id = terminal_id
        self._terminals = terminals

    def __repr__(self) -> str:
        return f"<Terminal {self.id}>"

    def send(self, text: str = "", keys: Sequence[str] = ()) -> None:
        """Type the text, in which a newline is Enter, and then press the named keys."""
        self._terminals.send(self.id, text, [keys] if isinstance(keys, str) else keys)

    def read(self, *, quiet_s: float = 0, timeout_s: float = 10) -> Screen:
        """The screen, once it has been still for `quiet_s`, or as it is after `timeout_s`."""
        screen = self._terminals.read(self.id, quiet_s=quiet_s, timeout_s=quiet_s and timeout_s)
        return msgspec.convert(screen, Screen)

    def wait_for(self, pattern: str, *, timeout_s: float = 30) -> Screen:
        """The screen, once a regular expression matches what has appeared since the last input.

        Raises TimedOut, or Conflict if the program ends first.
        """
        deadline, wanted = time.monotonic() + timeout_s, re.compile(pattern, re.MULTILINE)
        screen = self._terminals.read(self.id)
        while not wanted.search(screen["fresh"]):
            shown = f"Its screen:\n{screen['text']}"
            if not screen["running"]:
                raise Conflict(f"The terminal ended before {pattern!r} appeared. {shown}")
            if (left_s := deadline - time.monotonic()) <= 0:
                raise TimedOut(f"{pattern!r} has not appeared after {timeout_s:g} s. {shown}")
            time.sleep(LOOK_EVERY_S)
            screen = self._terminals.read(self.id, after=screen["output_bytes"], timeout_s=left_s)
        return msgspec.convert(screen, Screen)

    def resize(self, columns: int, rows: int) -> TerminalInfo:
        return msgspec.convert(self._terminals.resize(self.id, columns, rows), TerminalInfo)

    def kill(self) -> TerminalInfo:
        """Hang up, then kill its whole tree."""
        return msgspec.convert(self._terminals.kill(self.id), TerminalInfo)
