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


class Wait:
    def __init__(
        self,
        connection: Connection,
        info: Json,
        env: dict[str, str],
        timeout_s: float | None,
        through_approvals: bool,
    ) -> None:
        self._connection, self._info, self._env = connection, info, env
        self._timeout_s, self._through_approvals = timeout_s, through_approvals
        # What is over already is only read, and that takes none of the caller's time.
        is_timed = timeout_s is not None and not is_settled(info)
        self._deadline = time.monotonic() + (timeout_s or 0) if is_timed else None

    def for_answer_to(self, message: int | None) -> str:
        """The answer, however long ago it was given. With None, to the latest message."""
        name = self._info["name"]
        after: int | None = self._info["seq"] if message is None else message
        while after is not None:
            try:
                ending = self._ending(after, message)
            except TimeoutError:
                raise TimedOut(
                    f"{name} is still at work after {self._timeout_s:g} s. Wait again, or stop it."
                ) from None
            if ending is None or ending["outcome"] == "done":
                return str(ending.get("text", "")) if ending else ""
            after, message = self._retry_after(ending), None
        assert ending is not None
        way_back = f"`outlast resume {name}` takes the turn up again."
        if ending["outcome"] == "interrupted":
            raise TurnInterrupted(f"{name} was interrupted. {way_back}")
        raise TurnFailed(f"{name} failed: {ending.get('text', '')}\n{way_back}")

    def _ending(self, after: int, message: int | None) -> Json | None:
        session = self._info["id"]
        items = follow_turn(
            self._connection,
            session,
            after=after,
            since=after,
            message=message,
            timeout_s=self._deadline and max(self._deadline - time.monotonic(), 0),
            env=self._env,
        )
        kind = ""
        content: Any = None
        for kind, content in items:
            is_receipt = kind == "event" and content["type"] == "delivered"
            if is_receipt and message in content["messages"]:
                message = None
            elif kind == "status" and content["approvals"] and not self._through_approvals:
                raise needs_person(content)
        if kind == "event" and content["type"] == "turn_ended" and message is None:
            return dict(content)
        if kind != "status" or not is_settled(content):
            raise closed_error()
        if message is not None or content["state"] not in ("idle", "stopped", "archived"):
            raise needs_person(content)
        last: Json | None = self._connection.call("sessions.answer", session=session)
        return last

    def _retry_after(self, ending: Json) -> int | None:
        """Where a turn that ended badly was taken up again, if it was."""
        for event in self._connection.history(ending["session"], ending["seq"]):
            if event["type"] == "resumed" and event.get("retry"):
                return int(event["seq"])
            if event["type"] == "delivered":
                break
        return None
