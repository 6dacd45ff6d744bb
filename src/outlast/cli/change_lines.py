"""A session's changes as lines for a terminal."""

from outlast.display import counted, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outlast.cli.colour import Painter
    from outlast.client.connection import Json

_BAR_WIDTH = 30
_MOST_LISTED = 20
_DONE = {"restore": "restored", "delete": "deleted", "recreate": "recreated"}


def stat_lines(files: list[Json], paint: Painter) -> Iterator[str]:
    width = min(max((len(entry["path"]) for entry in files), default=0), 60)
    most = max([_BAR_WIDTH, *(entry["added"] + entry["removed"] for entry in files)])
    for entry in files:
        plus, minus = (-(-entry[side] * _BAR_WIDTH // most) for side in ("added", "removed"))
        count = entry["added"] + entry["removed"]
        bar = f"{count:>4} {paint('green', '+' * plus)}{paint('red', '-' * minus)}"
        if not count:
            bar = f"{'binary, ' * entry['binary']}{entry['status']}"
        yield f" {entry['path']:<{width}} | {bar}"
    if files:
        added, removed = (sum(entry[side] for entry in files) for side in ("added", "removed"))
        yield f" {counted(len(files), 'file')} changed, {added} added, {removed} removed"


def undo_lines(found: Json, paint: Painter, preview: bool = False) -> Iterator[str]:
    for entry in found["files"]:
        action = f"would {entry['action']}" if preview else _DONE[entry["action"]]
        yield f"{action} {entry['path']}"
    for conflict in found["conflicts"]:
        yield paint("yellow", f"conflict in {conflict['path']}: {conflict['reason']}")
        for region in conflict["regions"]:
            lines = [f"@@ line {region['line']}: now (-), and if undone (+)"]
            lines += [f"-{line}" for line in text_lines(region["now"])]
            lines += [f"+{line}" for line in text_lines(region["restored"])]
            yield from map(paint.diff_line, lines)
    for path, reason in found["uncovered"].items():
        yield paint("yellow", f"not undone, since no copy is kept: {path} ({reason})")


def doubt_lines(files: list[Json]) -> Iterator[str]:
    """The files that changed during commands, under the last command of each."""
    by_command: dict[str, list[Json]] = {}
    for entry in files:
        by_command.setdefault(entry["during"][-1], []).append(entry)
    yield "These changed during the session's commands. A save of yours would be among them."
    for command, entries in by_command.items():
        yield f"  during `{command}`:"
        yield from (f"    {entry['action']:<9}{entry['path']}" for entry in entries[:_MOST_LISTED])
        if len(entries) > _MOST_LISTED:
            yield f"    and {len(entries) - _MOST_LISTED:,} more, which --dry-run lists"


def text_lines(text: str) -> list[str]:
    return literal(text).removesuffix("\n").split("\n") if text else []


def reason_lines(paths: dict[str, str]) -> list[str]:
    more = [f"  and {len(paths) - _MOST_LISTED} more"] * (len(paths) > _MOST_LISTED)
    return [f"  {path} ({reason})" for path, reason in list(paths.items())[:_MOST_LISTED]] + more


def megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB"
