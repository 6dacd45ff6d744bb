"""Finds the guest session that is this server's, and keeps other servers out of it."""

import os
import time
from typing import Any, NamedTuple

from outlast.client.connection import Connection, environment
from outlast.config import load_config
from outlast.errors import Conflict, Refused
from outlast.system import disk, locks
from outlast.system.locks.contract import Lock

Json = dict[str, Any]

MOST_NAMESAKES = 100
HANDOVER_S = 2  # an agent that restarts its server may not have waited for the old one to go


class Seat(NamedTuple):
    info: Json
    lock: Lock  # while it is held, the guest is present


def join(
    connection: Connection, folder: str, name: str, *, exact: bool, sandbox: str | None
) -> Seat:
    """Take `name`, or unless `exact` the first of name-2, name-3... that is free here.

    Two agents never share a session: each would seem to have seen what the other read.
    """
    env = environment()
    # Stated every time, so that an earlier `--sandbox off` does not outlast its command line.
    sandbox = sandbox or load_config(connection.home, folder).sandbox.mode
    choices = {"workspace": folder, "env": env, "sandbox": sandbox}
    for number in range(1, MOST_NAMESAKES + 1):
        candidate = name if number == 1 else f"{name}-{number}"
        found = {"name": candidate, "role": "guest", "reuse": True}
        try:
            info = connection.call("session.start", **found, **choices)["session"]
        except Conflict:  # another server may have made it at the same moment
            info = connection.call("session.start", **found, **choices)["session"]
        if info["role"] != "guest" or info["workspace"] != disk.canonical(folder):
            obstacle = f"is a session ({info['role']}) in {info['workspace']}"
        elif lock := _take(connection, info["id"], HANDOVER_S if exact else 0):
            try:
                started = connection.call("session.start", session=info["id"], **choices)
            except BaseException:
                lock.release()
                raise
            return Seat(started["session"], lock)
        else:
            obstacle = "is in use by another `outlast mcp`"
        if exact:
            raise Conflict(f"{name} {obstacle}. Pass another --name, or none to get a free one.")
    raise Refused(f"{MOST_NAMESAKES} sessions like {name} are taken. Pass --name.")


def _take(connection: Connection, session: str, patience_s: float) -> Lock | None:
    folder = connection.home.join("guests")
    disk.make_private_folder(folder)
    deadline = time.monotonic() + patience_s
    while not (lock := locks.acquire(os.path.join(folder, f"{session}.lock"))):
        if time.monotonic() >= deadline:
            break
        time.sleep(0.05)
    return lock
