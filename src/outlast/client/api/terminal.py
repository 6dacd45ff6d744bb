"""A handle on one terminal."""

from collections.abc import Sequence

import msgspec

from outlast.client.api.results import Screen, TerminalInfo
from outlast.client.terminals import Terminals


class Terminal:
    """It lives in the keeper, and outlasts this program and the host."""

    def __init__(self, terminals: Terminals, terminal_id: str) -> None:
        self.id = terminal_id
        self._terminals = terminals

    def __repr__(self) -> str:
        return f"<Terminal {self.id}>"

    def send(self, text: str = "", keys: Sequence[str] = ()) -> None:
        """Type the text, in which a newline is Enter, and then press the named keys."""
        self._terminals.send(self.id, text, keys)

    def read(self, *, quiet_s: float = 0, timeout_s: float = 10) -> Screen:
        """The screen, once it has been still for `quiet_s`, or as it is after `timeout_s`."""
        screen = self._terminals.read(self.id, quiet_s=quiet_s, timeout_s=quiet_s and timeout_s)
        return msgspec.convert(screen, Screen)

    def resize(self, columns: int, rows: int) -> TerminalInfo:
        return msgspec.convert(self._terminals.resize(self.id, columns, rows), TerminalInfo)

    def kill(self) -> TerminalInfo:
        """Hang up, then kill its whole tree."""
        return msgspec.convert(self._terminals.kill(self.id), TerminalInfo)
