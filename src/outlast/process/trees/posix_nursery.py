# ruff: noqa: E402
"""What the keeper does alike on Linux and macOS: it forks wrappers and holds terminals."""

import abc
import asyncio
import contextlib
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable

assert sys.platform != "win32"

from outlast.home import Home
from outlast.process.identity import Identity, identities
from outlast.process.identity.posix import Status
from outlast.process.trees.contract import Pty
from outlast.process.trees.posix_pty import PosixPty


class PosixNursery(abc.ABC):
    def __init__(self, before_reaping: Callable[[], object]) -> None:
        self._before_reaping = before_reaping
        self._wrapper_pids: set[int] = set()
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    @abc.abstractmethod
    def _orphans(self, wrapper: Identity, witnessed: bool) -> list[Status]: ...

    def start_wrapper(self, home: Home, keeper: Identity) -> None:
        from outlast.process.wrapper import serve

        if pid := os.fork():
            self._wrapper_pids.add(pid)
            return
        try:
            # The keeper's objects are never collected here: they would close reused descriptors,
            # and visiting them would copy the pages that the two processes share.
            gc.freeze()
            signal.set_wakeup_fd(-1)
            for name in os.listdir("/dev/fd"):
                if int(name) > 2:
                    with contextlib.suppress(OSError):  # the listing's own
                        os.close(int(name))
            serve(home, keeper)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)

    def kill_orphans(self, wrapper: Identity, witnessed: bool) -> int:
        orphans = self._orphans(wrapper, witnessed)
        for orphan in orphans:
            identities.kill(orphan.pid, orphan.started)
        return len(orphans)

    def open_pty(self, columns: int, rows: int, on_output: Callable[[bytes], None]) -> Pty | None:
        return PosixPty(columns, rows, on_output)

    def _reap(self) -> None:
        self._before_reaping()
        with contextlib.suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                self._wrapper_pids.discard(pid)
