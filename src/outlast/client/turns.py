"""Following a session until its turn ends, or until it needs a person."""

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
    env: dict[str, str] | None = None,
) -> Iterator[tuple[str, Any]]:
    """What `Connection.follow` yields, up to the `turn_ended` or the `status` that settles it.

    Only a turn that ends after `since`, and that took in `message`, counts.
    """
    env = environment() if env is None else env
    items = connection.follow(session, after, env=env, timeout_s=timeout_s)
    with contextlib.closing(items):
        for kind, content in items:
            needs_key = kind == "status" and content["needs_key"]
            if needs_key and supply_stored_key(connection, content, env):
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


def supply_stored_key(
    connection: Connection, info: dict[str, Any], env: dict[str, str] | None = None
) -> bool:
    """Whether the keyring had the key that the session waits for."""
    from outlast.client.credentials import with_stored_key

    env = with_stored_key(connection.home, info["model"], environment() if env is None else env)
    return not connection.call("session.supply", session=info["id"], env=env)["needs_key"]


def offer_keys(connection: Connection, session: str) -> dict[str, Any]:
    """For a client that sets a session going and leaves. Returns the session's state."""
    info: dict[str, Any] = connection.call("session.supply", session=session, env=environment())
    if info["needs_key"] and supply_stored_key(connection, info):
        info = connection.call("sessions.info", session=session)
    return info
