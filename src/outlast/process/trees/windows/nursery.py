import os
import sys
from collections.abc import Callable

from outlast.home import Home
from outlast.process.identity import Identity
from outlast.system import daemon

assert sys.platform == "win32"


class WindowsNursery:
    def __init__(self, before_reaping: Callable[[], object]) -> None:
        """Windows has no zombies, so nothing is reaped."""

    def start_wrapper(self, home: Home, keeper: Identity) -> None:
        args = [home.path, str(keeper.pid), str(keeper.started), keeper.boot]
        daemon.launch("outlast.process.wrapper", args, log_path=home.keeper_log, env=os.environ)

    def kill_orphans(self, wrapper: Identity, witnessed: bool) -> int:
        return 0  # the job was killed when the wrapper's handle to it closed

    def open_pty(self, columns: int, rows: int, on_output: Callable[[bytes], None]) -> None:
        return None  # a pseudoconsole is attached by the process that starts the program
