"""Sessions in the order that they are listed in: by workspace, children under their parents."""

from collections.abc import Iterable

from outlast.web.board import Json
from outlast.web.widgets import folder_of


def is_listed(info: Json) -> bool:
    if info["role"] == "exec":
        return bool(info["running"]) or info["state"] in ("working", "waiting", "parked")
    return bool(info["state"] != "archived")


def by_folder(sessions: Iterable[Json]) -> list[tuple[str, list[tuple[Json, int]]]]:
    """Each session with its depth. The order is by age, so that no row moves under a pointer."""
    oldest_first = {info["id"]: info for info in sorted(sessions, key=lambda info: info["created"])}
    children: dict[str | None, list[Json]] = {}
    for info in oldest_first.values():
        parent = info["parent"] if info["parent"] in oldest_first else None
        children.setdefault(parent, []).append(info)
    folders: dict[str, list[tuple[Json, int]]] = {}
    for root in reversed(children.get(None, ())):
        members, pending = folders.setdefault(folder_of(root), []), [(root, 0)]
        while pending:
            members.append(member := pending.pop())
            info, depth = member
            pending += [(child, depth + 1) for child in reversed(children.get(info["id"], ()))]
    return list(folders.items())
