"""One command inside its wrapper: its output, its timeout, the stop ladder and its exit."""

import time
from collections.abc import Callable
from typing import Any

from outlast.home import Home
from outlast.process import claims
from outlast.process.records import Launch
from outlast.process.spool import SpoolWriter
from outlast.process.trees.contract import Rung, TerminalPlan, Tree

# Each rung, and how long the tree is given before the next. The last is repeated.
_LADDER: tuple[tuple[Rung, float], ...] = (("ask", 1.5), ("hang up", 0.5), ("kill", 0.05))
_TERMINAL_LADDER: tuple[tuple[Rung, float], ...] = (("hang up", 1.0), ("kill", 0.05))
# A process that is only a moment behind the first, like the end of a pipeline, is no leftover.
_STRAGGLER_S = 0.025
# What resists this long (another user's process, a hung disk) is reported as left over.
_UNKILLABLE_S = 4.0


class Run:
    def __init__(
        self, home: Home, tree: Tree, launch: Launch, relay: Callable[[bytes], None] | None
    ) -> None:
        """With `relay`, the keeper holds the command's input and output, and it ends with them."""
        self.launch = launch
        self.exit: dict[str, Any] | None = None
        self.is_held = relay is not None
        self._tree = tree
        self._relay = relay
        self._home = home
        self._spools: dict[str, SpoolWriter] = {}
        self._started_at = time.monotonic()
        self._facts: dict[str, Any] = {}
        self._exited = self._empty = False
        self._ladder = _LADDER
        self._rung = 0
        self._timeout_at = None if launch.timeout_s is None else self._started_at + launch.timeout_s
        self._climb_at: float | None = None
        self._report_at: float | None = None

    @property
    def done(self) -> bool:
        return self._empty and self.exit is not None

    @property
    def output_bytes(self) -> int:
        return sum(spool.total_bytes for spool in self._spools.values())

    @property
    def due_at(self) -> float | None:
        times = (self._timeout_at, self._climb_at, self._report_at)
        return min((each for each in times if each is not None), default=None)

    def spawn(self, terminal: TerminalPlan | None) -> bool:
        if terminal is not None:
            self._ladder = _TERMINAL_LADDER
        try:
            self._tree.spawn(self.launch, self.is_held and terminal is None, terminal)
        except (OSError, ValueError) as error:  # ValueError: a NUL in an argument
            self._facts["start_error"] = _describe(error)
            self._exited = self._empty = True
            return False
        launch = self.launch
        for name in ("out", "err") if launch.split_stderr else ("out",):
            path = claims.path(self._home, launch.id, name)
            self._spools[name] = SpoolWriter(path, launch.head_bytes, launch.redact)
        if not self.is_held:
            self._spools["out"].open()
        return True

    def handle(self, kind: str, value: Any) -> None:
        if kind == "out" and self._relay is not None:
            self._relay(value)
        elif kind in self._spools:
            self._spools[kind].write(value)
        elif kind == "empty":
            self._empty = True
        elif kind == "exit":
            now = time.monotonic()
            self._facts |= {"signal": -value} if value < 0 else {"code": value}
            self._facts["duration_s"] = now - self._started_at
            self._exited, self._timeout_at = True, None
            if self.is_held:
                self._begin_ladder()
            self._report_at = now + (_STRAGGLER_S if self._climb_at is None else _UNKILLABLE_S)

    def end(self, force: bool = False) -> None:
        if not self._exited and self._climb_at is None:
            self._facts["ended"] = True
        if force:
            self._rung, self._climb_at = len(self._ladder), None
        self._begin_ladder()

    def advance(self, now: float) -> bool:
        """Does whatever is due. Returns True once: when `exit` has just been set."""
        if self._timeout_at is not None and now >= self._timeout_at:
            self._facts["timed_out"] = True
            self._begin_ladder()
        if self._climb_at is not None and now >= self._climb_at and not self._empty:
            rung, wait_s = self._ladder[min(self._rung, len(self._ladder) - 1)]
            self._tree.signal(rung)
            self._rung += 1
            self._climb_at = now + (wait_s if self._rung < 100 else 5.0)
        is_due = self._report_at is not None and now >= self._report_at
        if self._empty or is_due:
            for spool in self._spools.values():
                spool.write(b"", last=True)
                if self._empty:
                    spool.close()
            if self.exit is None:
                leftovers = not self._empty and bool(self._tree.members())
                self.exit = {**self._facts, "leftovers": leftovers, "bytes": self.output_bytes}
                if unstored := sum(spool.unstored_bytes for spool in self._spools.values()):
                    self.exit["unstored_bytes"] = unstored
                if any(spool.redactor.has_masked for spool in self._spools.values()):
                    self.exit["redacted"] = True
                self._report_at = None
                return True
        return False

    def _begin_ladder(self) -> None:
        self._timeout_at = None
        if self._climb_at is None:
            self._climb_at = time.monotonic()


def _describe(error: OSError | ValueError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
