"""A guest's calls, each followed until its result has reached the agent. Knows nothing of MCP."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field
from typing import Any

from outlast.bridges.mcp.joining import Seat
from outlast.client.connection import environment
from outlast.client.threads import AsyncConnection
from outlast.errors import OutlastError

Json = dict[str, Any]

RECEIPT_DELAY_S = 0.02  # so that a receipt does not hold up its result, or the next quick call
_OBSERVERS = ("read", "search", "job", "team")


@dataclass(eq=False)
class OpenCall:
    id: str
    after: int
    tool: str
    arguments: Json
    attended: bool = False  # a request is waiting for it, or its result is on the way
    cancelled: bool = False
    inherited: bool = False  # from an earlier server
    asked: dict[int, Json] = field(default_factory=dict)  # its questions, by `seq`


class Guest:
    def __init__(self, host: AsyncConnection, seat: Seat, owed: list[Json]) -> None:
        self.host, self.seat = host, seat
        self.id: str = seat.info["id"]
        self.name: str = seat.info["name"]
        self._env = environment()
        self._open = [_inherit(called) for called in owed]
        self._receipts: list[str] = []
        self._reporter: asyncio.Task[None] | None = None

    async def open(self, tool: str, arguments: Json) -> OpenCall:
        """Make the call, unless the same one is still unanswered: that must not run twice."""
        for call in self._open:
            is_same = (call.tool, call.arguments) == (tool, arguments)
            if is_same and not (call.attended or call.cancelled or _is_stale(call)):
                call.attended = True
                return call
        made = await self.host.call("call.make", session=self.id, tool=tool, arguments=arguments)
        self._open.append(call := OpenCall(made["call"], made["after"], tool, arguments, True))
        return call

    async def wait(self, call: OpenCall, timeout_s: float | None = None) -> Json | None:
        """Its result, or a question that is new to it. None after the timeout."""
        found: Json | None = await self.host.call(
            "guest.wait",
            session=self.id,
            call=call.id,
            after=call.after,
            known=[*call.asked],
            timeout=timeout_s,
            env=self._env,
        )
        return found

    async def missed(self) -> list[tuple[OpenCall, Json]]:
        """Results for which no request is waiting. Pass their calls to `handed`."""
        found = []
        for call in list(self._open):
            event = None if call.attended else await self.wait(call, 0)
            if event and event["type"] == "result":
                found.append((call, event))
        return [(call, event) for call, event in found if call in self._open and not call.attended]

    def handed(self, calls: list[OpenCall]) -> None:
        self._open = [call for call in self._open if call not in calls]
        self._receipts += [call.id for call in calls]
        if self._reporter is None or self._reporter.done():
            self._reporter = asyncio.create_task(self._report_receipts())

    async def cancel(self, call: OpenCall) -> None:
        call.cancelled, call.attended = True, False
        await self.host.call("call.cancel", session=self.id, call=call.id)

    async def leave(self) -> None:
        """Whatever is running goes on."""
        if self._reporter:
            await asyncio.wait([self._reporter], timeout=2)
        self.seat.lock.release()

    async def _report_receipts(self) -> None:
        while self._receipts:
            await asyncio.sleep(RECEIPT_DELAY_S)
            calls, self._receipts = self._receipts, []
            with contextlib.suppress(OutlastError):  # at worst, a result is mentioned again
                await self.host.call("guest.handed", session=self.id, calls=calls)


def _is_stale(call: OpenCall) -> bool:
    """Whether a repeat wants a fresh look, and no person was asked about this one."""
    return call.tool in _OBSERVERS and not call.asked


def _inherit(called: Json) -> OpenCall:
    request = called["request"]
    arguments = json.loads(request["arguments"])
    return OpenCall(request["id"], called["seq"], request["name"], arguments, inherited=True)
