"""Reaches a home's host, starting one only when its lock says that there is none."""

import os
import time

from outlast.errors import HostUnavailable
from outlast.home import Home
from outlast.system import locks, transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.system.daemon import Child
    from outlast.system.transport.contract import Stream

START_TIMEOUT_S = 60
# After losing a host: how long the keeper, or a refresh, gets to bring the next one.
RESTART_GRACE_S = 3
LOG_TAIL_BYTES = 4_000


def reach(home: Home, *, start: bool, after_loss: bool = False) -> Stream | None:
    """A connection, or None if no host runs and `start` is false."""
    address = transport.address(home.path, "host")
    began, child, log_offset = time.monotonic(), None, 0
    look_after_s = 2
    while True:
        try:
            return transport.connect(address)
        except OSError:
            waited_s = time.monotonic() - began
        code = child.poll() if child else 0
        if code is not None and code > 0:
            cause = log_tail(home, log_offset) or (
                f"It could not even write {home.host_log}. Free some space or check that disk."
            )
            raise HostUnavailable(f"The host could not start. {cause}")
        if code is not None and (state := locks.probe(home.host_lock)) != "held":
            if state == "unknown":
                raise HostUnavailable(
                    f"Cannot tell whether a host holds {home.host_lock}, so none was started. "
                    "Check that file's permissions, or run `outlast doctor`."
                )
            if not start:
                return None
            if not (after_loss and waited_s < RESTART_GRACE_S and _keeper_runs(home)):
                child, log_offset = _launch(home)
        if waited_s > look_after_s:
            refuse_if_paused(home)
            look_after_s *= 2  # it reads every process's command line
        if waited_s > START_TIMEOUT_S:
            raise HostUnavailable(f"The host does not answer. {explain(home)} {log_tail(home)}")
        time.sleep(0.003 if waited_s < 1 else 0.05)


def refuse_if_paused(home: Home) -> None:
    from outlast.doctor.holder import find_holder

    if (holder := find_holder(home)) and holder.paused:
        raise HostUnavailable(explain(home))


def explain(home: Home) -> str:
    from outlast.doctor.holder import explain_lock

    return explain_lock(home)


def log_tail(home: Home, offset: int = 0) -> str:
    try:
        with open(home.host_log, "rb") as log:
            log.seek(max(offset, os.fstat(log.fileno()).st_size - LOG_TAIL_BYTES))
            text = log.read().decode(errors="replace").strip()
            return text and f"From {home.host_log}:\n{text}"
    except OSError:
        return ""


def _keeper_runs(home: Home) -> bool:
    return locks.probe(home.keeper_lock) == "held"


def _launch(home: Home) -> tuple[Child, int]:
    from outlast.environment import split_environment
    from outlast.system import daemon, disk

    key_variables: frozenset[str] = frozenset()
    if os.path.exists(home.config):
        from outlast.config import load_config

        key_variables = load_config(home, None).key_variables
    env = split_environment(os.environ, key_variables)[0]
    try:
        disk.make_private_folder(home.path)
        offset = os.path.getsize(home.host_log) if os.path.exists(home.host_log) else 0
        launcher = "outlast.client.launcher"
        return daemon.launch(launcher, [home.path], log_path=home.host_log, env=env), offset
    except OSError as error:
        raise HostUnavailable(
            f"Cannot start a host in {home.path}: {error}. Set OUTLAST_HOME to a folder of yours."
        ) from error
