"""The home's other sessions: to switch to, and because those that this one spawned may need you."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from outlast.client.threads import AsyncConnection

Json = dict[str, Any]


class Neighbours:
    def __init__(self) -> None:
        self.by_id: dict[str, Json] = {}
        self._shown_mail: set[int] = set()

    async def follow(self, connection: AsyncConnection, on_change: Callable[[Json], None]) -> None:
        async with contextlib.aclosing(connection.follow(None, None)) as items:
            async for kind, content in items:
                changed = {"snapshot": content, "status": [content]}.get(kind, [])
                self.by_id |= {info["id"]: info for info in changed}
                for info in changed:
                    on_change(info)

    async def load(self, connection: AsyncConnection) -> None:
        """For what needs them before the first snapshot has come."""
        listed = await connection.call("sessions.list")
        self.by_id = {info["id"]: info for info in listed} | self.by_id

    def listed(self, folder: str) -> list[Json]:
        """This folder's first, and the latest first."""
        found = [
            info
            for info in self.by_id.values()
            if info["role"] in ("agent", "peer") and info["state"] != "archived"
        ]
        return sorted(found, key=lambda info: (not works_in(info, folder), -info["updated"]))

    def descends(self, info: Json, ancestor: str) -> bool:
        while info.get("parent") not in (None, ancestor):
            info = self.by_id.get(info["parent"], {})
        return info.get("parent") == ancestor

    def descendants(self, ancestor: str) -> list[Json]:
        return [info for info in self.by_id.values() if self.descends(info, ancestor)]

    def new_mail(self, info: Json) -> Iterator[str]:
        for mail in info["unread"]:
            if mail["seq"] not in self._shown_mail:
                self._shown_mail.add(mail["seq"])
                yield mail["text"]


def works_in(info: Json, folder: str) -> bool:
    return folder in (info["workspace"], info["origin"])
