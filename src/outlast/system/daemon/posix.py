"""A new session, which has no controlling terminal to be hung up on."""

import os
import sys

from outlast.system.daemon.capsule import read_capsule as read_capsule
from outlast.system.daemon.capsule import start_with_capsule

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable, Mapping, Sequence

    from outlast.system.daemon.contract import Child

assert sys.platform != "win32"


def launch(
    module: str, args: Sequence[str], *, log_path: str, env: Mapping[str, str], capsule: bytes = b""
) -> Child:
    log = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        return start_with_capsule(
            sys.executable, module, args, log, capsule, env=env, cwd="/", start_new_session=True
        )
    finally:
        os.close(log)


def is_tied_to_parent() -> bool:
    return os.getsid(0) != os.getpid()


def on_stop_signal(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    import signal

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, callback)
