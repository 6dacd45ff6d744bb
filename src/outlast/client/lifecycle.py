"""Starting, inspecting, refreshing and stopping a home's host. These work across versions."""

import contextlib
import time

from outlast.client import hosting
from outlast.client.connection import Connection
from outlast.client.keeper import keeper_status, stop_keeper
from outlast.errors import HostUnavailable, OutlastError
from outlast.home import Home
from outlast.system import locks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REFRESH_ATTEMPTS = 3
LEAVE_TIMEOUT_S = 90


def status(home: Home) -> dict[str, Any]:
    """Starts nothing."""
    if running := _ask_if_running(home, "host.status"):
        return running
    keeper = keeper_status(home) or {}
    return {"running": False, "pid": None, "keeper_pid": keeper.get("pid"), "home": home.path}


def start(home: Home) -> dict[str, Any]:
    with Connection(home) as connection:
        return dict(connection.call("host.start"))


def stop(home: Home) -> bool:
    """End the host, the keeper and every tree they own. False if none was running."""
    had_keeper = locks.probe(home.keeper_lock) == "held"
    if had_keeper:
        with contextlib.suppress(OutlastError):
            start(home)  # so that what is ended is also recorded
    if old := _ask_if_running(home, "host.stop"):
        _await_exit(home, old["pid"])
    stop_keeper(home)
    return had_keeper or old is not None


def refresh(home: Home) -> dict[str, Any]:
    """Replace the host with one of the installed code, once its steps have drained."""
    from outlast.config import load_config

    load_config(home, None)  # a bad file is no reason to give up a good host
    if old := _ask_if_running(home, "host.refresh"):
        _await_exit(home, old["pid"])
    for _ in range(REFRESH_ATTEMPTS):
        try:
            return start(home)
        except OutlastError as error:
            failure = error
    raise HostUnavailable(
        f"The new host failed {REFRESH_ATTEMPTS} times. Commands and terminals are still running; "
        f"mend this, then run `outlast host start`.\n{failure}"
    )


def _ask_if_running(home: Home, method: str) -> dict[str, Any] | None:
    with Connection(home, start=False) as connection:
        try:
            return dict(connection.call(method))
        except HostUnavailable:
            if locks.probe(home.host_lock) == "free":
                return None
            raise


def _await_exit(home: Home, pid: int) -> None:
    import psutil

    deadline = time.monotonic() + LEAVE_TIMEOUT_S
    try:
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise HostUnavailable(f"The host has not left. {hosting.explain(home)}")
            time.sleep(0.005)
    except psutil.NoSuchProcess:
        return
