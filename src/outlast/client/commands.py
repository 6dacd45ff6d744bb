"""Durable commands: start one, or find it again by its key, and read it to its end."""

import binascii

from outlast.client.connection import Connection, environment
from outlast.errors import MissingKey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def follow_command(
    connection: Connection, session: str, env: dict[str, str] | None = None
) -> Iterator[tuple[str, Any]]:
    """Yields `stdout` and `stderr` bytes, and last the `result`.

    A `status` says that it waits, or that it needs a person; going on reads on.
    """
    offsets = {"stdout": 0, "stderr": 0}
    while True:
        read = connection.call("exec.read", session=session, **offsets)
        if "status" not in read:
            behind_in = read.pop("behind_in", None)
            for name, (data, offsets[name]) in read.items():
                if data:
                    yield name, binascii.a2b_base64(data)
            if behind_in:
                yield from _catch_up(connection, behind_in, offsets)
        elif read["result"]:
            yield "result", read["result"]
            return
        else:
            if read["status"]["needs_key"]:  # its secrets died with the host and the keeper
                offered = environment() if env is None else env
                read["status"] = connection.call("session.supply", session=session, env=offered)
            if variable := read["status"]["needs_key"]:
                raise MissingKey(
                    f"The command has not run: {variable} was lost in a crash. Set it, and run "
                    f"`outlast resume {read['status']['name']}`."
                )
            yield "status", read["status"]


def _catch_up(
    connection: Connection, process: str, offsets: dict[str, int]
) -> Iterator[tuple[str, bytes]]:
    """A flood is read from its spool, which is several times quicker than through the host."""
    from outlast.process import spool

    while True:
        before = dict(offsets)
        for name, stream in (("stdout", "out"), ("stderr", "err")):
            data, offsets[name] = spool.read(connection.home, process, before[name], 2**18, stream)
            if data:
                yield name, data
        if offsets == before:
            return
