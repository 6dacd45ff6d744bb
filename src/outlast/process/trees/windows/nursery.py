import atexit
import os
import sys
import time
from collections.abc import Callable

from outlast.home import Home
from outlast.process.identity import Identity
from outlast.system import daemon

assert sys.platform == "win32"

_EXIT_PATIENCE_S = 5.0


class WindowsNursery:
    def __init__(self, before_reaping: Callable[[], object]) -> None:
        """Windows has no zombies, so nothing is reaped."""
        self._wrappers: list[daemon.Child] = []
        atexit.register(self._await_wrappers)

    def start_wrapper(self, home: Home, keeper: Identity) -> None:
        args = [home.path, str(keeper.pid), str(keeper.started), keeper.boot]
        self._wrappers = [each for each in self._wrappers if each.poll() is None]
        self._wrappers.append(
            daemon.launch("outlast.process.wrapper", args, log_path=home.keeper_log, env=os.environ)
        )

    def _await_wrappers(self) -> None:
        """One that is still starting would otherwise hold the home's files after a stop."""
        deadline = time.monotonic() + _EXIT_PATIENCE_S
        while time.monotonic() < deadline and any(each.poll() is None for each in self._wrappers):
            time.sleep(0.005)

    def kill_orphans(self, wrapper: Identity, witnessed: bool) -> int:
        return 0  # the job was killed when the wrapper's handle to it closed

    def open_pty(self, columns: int, rows: int, on_output: Callable[[bytes], None]) -> None:
        return None  # a pseudoconsole is attached by the process that starts the program
