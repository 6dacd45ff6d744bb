"""Turns the end of a turn into its answer, or into the error that names why there is none."""

import time
from typing import Any

from outlast.client.api.pool import closed_error
from outlast.client.connection import Connection
from outlast.client.turns import follow_turn, is_settled
from outlast.display import way_on
from outlast.errors import NeedsPerson, TimedOut, TurnFailed, TurnInterrupted

Json = dict[str, Any]


def needs_person(info: Json) -> NeedsPerson:
    error = NeedsPerson(way_on(info))
    error.session = info["id"]
    return error


def answer_to(
    connection: Connection,
    info: Json,
    message: int | None,
    timeout_s: float | None,
    through_approvals: bool,
) -> str:
    """The answer to `message`, however long ago it was given. With None, to the latest."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    after: int | None = info["seq"] if message is None else message
    while after is not None:
        try:
            ending = _ending(connection, info["id"], after, message, deadline, through_approvals)
        except TimeoutError:
            raise TimedOut(
                f"{info['name']} is still at work after {timeout_s:g} s. Wait again, or stop it."
            ) from None
        if ending is None or ending["outcome"] == "done":
            return str(ending.get("text", "")) if ending else ""
        after, message = _retry_after(connection, ending), None
    assert ending is not None
    way_back = f"`outlast resume {info['name']}` takes the turn up again."
    if ending["outcome"] == "interrupted":
        raise TurnInterrupted(f"{info['name']} was interrupted. {way_back}")
    raise TurnFailed(f"{info['name']} failed: {ending.get('text', '')}\n{way_back}")


def _ending(
    connection: Connection,
    session: str,
    after: int,
    message: int | None,
    deadline: float | None,
    through_approvals: bool,
) -> Json | None:
    timeout_s = deadline and max(deadline - time.monotonic(), 0)
    items = follow_turn(
        connection, session, after=after, since=after, message=message, timeout_s=timeout_s
    )
    kind = ""
    content: Any = None
    for kind, content in items:
        if kind == "event" and content["type"] == "delivered" and message in content["messages"]:
            message = None
        elif kind == "status" and content["approvals"] and not through_approvals:
            raise needs_person(content)
    if kind == "event" and content["type"] == "turn_ended":
        return dict(content)
    if kind != "status" or not is_settled(content):
        raise closed_error()
    if message is not None or content["state"] not in ("idle", "stopped", "archived"):
        raise needs_person(content)
    last: Json | None = connection.call("sessions.answer", session=session)
    return last


def _retry_after(connection: Connection, ending: Json) -> int | None:
    """Where a turn that ended badly was taken up again, if it was."""
    for event in connection.history(ending["session"], ending["seq"]):
        if event["type"] == "resumed" and event.get("retry"):
            return int(event["seq"])
        if event["type"] == "delivered":
            break
    return None
