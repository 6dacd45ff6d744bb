"""The bytes of versions, stored or only proposed, and what merging says of them."""

from collections.abc import Callable, Iterable, Sequence

from outlast.workspace.merge import Overlap, merge
from outlast.workspace.versions import (
    ABSENT,
    Change,
    is_covered,
    is_link,
    is_restorable,
    make_version,
    mode_of,
    same_content,
)


class Contents:
    def __init__(self, read: Callable[[str], bytes], secrets: Sequence[bytes] = ()) -> None:
        self._read, self._secrets = read, secrets
        self.added: dict[str, bytes] = {}

    def read(self, version: str) -> bytes:
        return self.added[version] if version in self.added else self._read(version)

    def has(self, version: str) -> bool:
        return version in self.added or is_restorable(version)

    def add(self, mode: int, data: bytes) -> str:
        version = make_version(mode, data, self._secrets)
        self.added[version] = data
        return version

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, list[Overlap]]:
        """Carry the change from `base` to `theirs` over to `ours`. Theirs wins an overlap."""
        if ours in (base, theirs):
            return theirs, []
        if theirs == base:
            return ours, []
        sides = (base, ours, theirs)
        if not all(side != ABSENT and self.has(side) and not is_link(side) for side in sides):
            agreed = same_content(ours, base) or same_content(ours, theirs)
            return theirs, [] if agreed else [Overlap(0)]
        merged = merge(*map(self.read, sides))
        mode = mode_of(ours if mode_of(theirs) == mode_of(base) else theirs)
        return self.add(mode, merged.data), merged.overlaps

    def replay(self, start: str, changes: Iterable[Change]) -> tuple[str, list[Overlap]]:
        """Make these changes, and no others, to a version that may differ from theirs."""
        overlaps: list[Overlap] = []
        for _, before, after in runs(changes):
            start, found = self.merge(before, start, after)
            overlaps += found
        return start, overlaps

    def shows(self, version: str, change: Change) -> bool | None:
        """Whether the change is in the version. None if later work has touched the same lines."""
        merged, overlaps = self.merge(change.before, version, change.after)
        if overlaps:
            return None if is_covered(version) else False
        return merged == version


def runs(changes: Iterable[Change]) -> list[Change]:
    """One file's changes, joined wherever nothing came between them."""
    joined: list[Change] = []
    for change in changes:
        if joined and joined[-1].after == change.before:
            change = change._replace(before=joined.pop().before)
        if change.before != change.after:
            joined.append(change)
    return joined
