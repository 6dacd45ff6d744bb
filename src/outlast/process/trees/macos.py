"""Trees on macOS, which has no subreaper.

A member is a process in the command's session or on its terminal, one whose environment names the
wrapper, one seen as a member before, or a descendant of any of those. That misses a process that
leaves the session, clears its environment and loses its parent, all before anybody has looked.
"""

import sys
import time
from collections.abc import Iterable

import psutil

assert sys.platform == "darwin"

from outlast.process.identity import Identity, macos  # noqa: E402
from outlast.process.identity.posix import Status  # noqa: E402
from outlast.process.records import Launch  # noqa: E402
from outlast.process.trees.contract import TerminalPlan  # noqa: E402
from outlast.process.trees.posix import MARK, PosixTree, mark_of, with_descendants  # noqa: E402
from outlast.process.trees.posix_nursery import PosixNursery  # noqa: E402

# For this long after a spawn, pids that existed before it cannot have come round again.
_PIDS_STAY_S = 2.0


class MacTree(PosixTree):
    _recheck_s = 0.25

    def spawn(self, launch: Launch, piped: bool, terminal: TerminalPlan | None) -> None:
        self._earlier_pids = set(psutil.pids())
        self._spawned_at = time.monotonic()
        self._seen: set[tuple[int, int]] = set()
        self._unmarked: set[tuple[int, int]] = set()
        super().spawn(launch, piped, terminal)
        leader = macos.status(self._leader)
        self._terminal = leader.terminal if terminal is not None and leader is not None else 0

    def _processes(self) -> list[Status]:
        pids = set(psutil.pids()) - {self._wrapper.pid}
        if time.monotonic() - self._spawned_at < _PIDS_STAY_S:
            pids -= self._earlier_pids
        found = with_descendants(_table(pids, self._wrapper), self._belongs)
        self._seen = {(process.pid, process.started) for process in found}
        return found

    def _belongs(self, process: Status) -> bool:
        key = (process.pid, process.started)
        if key in self._seen or self._wrapper.pid in (process.parent, process.session):
            return True
        if self._terminal and process.terminal == self._terminal:
            return True
        if key not in self._unmarked and _is_marked(process, self._wrapper):
            return True
        self._unmarked.add(key)
        return False

    def _command_line(self, process: Status) -> str:
        try:
            return " ".join(psutil.Process(process.pid).cmdline()) or process.name
        except psutil.Error, OSError:
            return process.name

    def _is_empty(self, has_children: bool) -> bool:
        return not has_children and not self._processes()


class MacNursery(PosixNursery):
    def _orphans(self, wrapper: Identity, witnessed: bool) -> list[Status]:
        def is_orphan(process: Status) -> bool:
            return (witnessed and process.session == wrapper.pid) or _is_marked(process, wrapper)

        return with_descendants(_table(psutil.pids(), wrapper), is_orphan)


def _table(pids: Iterable[int], wrapper: Identity) -> list[Status]:
    return [p for p in map(macos.status, pids) if p is not None and p.started >= wrapper.started]


def _is_marked(process: Status, wrapper: Identity) -> bool:
    try:
        return psutil.Process(process.pid).environ().get(MARK) == mark_of(wrapper)
    except psutil.Error, OSError:
        return False
