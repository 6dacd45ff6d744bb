"""Following a session until its turn ends, or until it needs a person."""

from __future__ import annotations

import contextlib

from outlast.client.connection import Connection, environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def follow_turn(
    connection: Connection,
    session: str,
    *,
    after: int,
    since: int,
    message: int | None = None,
    timeout_s: float | None = None,
) -> Iterator[tuple[str, Any]]:
    """What `Connection.follow` yields, up to the `turn_ended` or the `status` that settles it.

    Only a turn that ends after `since`, and that took in `message`, counts.
    """
    items = connection.follow(session, after, env=environment(), timeout_s=timeout_s)
    with contextlib.closing(items):
        for kind, content in items:
            if kind == "status" and content["needs_key"] and supply_stored_key(connection, content):
                continue
            yield kind, content
            if kind == "event":
                if content["type"] == "delivered" and message in content["messages"]:
                    message = None
                if content["type"] == "turn_ended" and message is None and content["seq"] > since:
                    return
            elif kind == "status" and is_settled(content):
                return


def is_settled(info: dict[str, Any]) -> bool:
    return info["state"] not in ("working", "waiting") or bool(info["needs_key"])


def supply_stored_key(connection: Connection, info: dict[str, Any]) -> bool:
    """Whether the keyring had the key that the session waits for."""
    from outlast.client.credentials import with_stored_key

    env = with_stored_key(connection.home, info["model"], environment())
    return not connection.call("session.supply", session=info["id"], env=env)["needs_key"]
