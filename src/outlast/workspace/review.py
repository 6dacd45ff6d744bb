"""One session's changes, apart from everybody else's. These functions block."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from outlast.workspace import patches
from outlast.workspace.contents import Contents, runs
from outlast.workspace.store import Store
from outlast.workspace.versions import (
    ABSENT,
    Change,
    Revision,
    is_restorable,
    printable,
    why_uncovered,
)

Status = Literal["added", "deleted", "modified"]
SHOWN_LIMIT_BYTES = 2**20  # of one file's difference


class FileDiff(Struct):
    path: str
    status: Status
    added: int = 0
    removed: int = 0
    binary: bool = False
    during: list[str] = []  # the commands and jobs under which it changed; the user may have too
    by_job: bool = False  # at least one of those is a job
    entangled: bool = False  # it builds on lines that others changed, so some of those show
    uncovered: str = ""  # why no copy is kept
    diff: str = ""  # to read
    patch: bytes = b""  # for `git apply`


def status_of(change: Change) -> Status:
    return "added" if change.before == ABSENT else "modified" if change.after else "deleted"


def is_under(path: str, prefixes: Iterable[str]) -> bool:
    return any(not prefix or f"{path}/".startswith(f"{prefix}/") for prefix in prefixes)


def by_path(
    revisions: Iterable[Revision], only: Sequence[str] = (), without: Sequence[str] = ()
) -> dict[str, list[Revision]]:
    """Each file's revisions, holding that one change."""
    found = defaultdict(list)
    for revision in revisions:
        for change in revision.changes:
            if (not only or is_under(change.path, only)) and not is_under(change.path, without):
                found[change.path].append(revision._replace(changes=[change]))
    return dict(sorted(found.items()))


def changes_of(revisions: Iterable[Revision]) -> list[Change]:
    return [change for revision in revisions for change in revision.changes]


def during(revisions: Sequence[Revision]) -> list[str]:
    put_right = {
        revision.author.call for revision in revisions if revision.author.kind == "restored"
    }
    authors = [revision.author for revision in revisions if revision.author.call not in put_right]
    return list(dict.fromkeys(a.label for a in authors if a.kind in ("command", "job")))


def uncovered_reason(versions: Iterable[str]) -> str:
    return next((why_uncovered(version) for version in versions if not is_restorable(version)), "")


def diff(
    store: Store,
    revisions: Iterable[Revision],
    only: Sequence[str],
    form: Literal["stat", "diff", "patch"],
    prefix: str = "",
) -> list[FileDiff]:
    """From each file as the session first found it. `prefix` leads the paths in a patch."""
    found = []
    for path, own in by_path(revisions, only).items():
        contents = Contents(store.read)
        if not (joined := runs(changes_of(own))):
            continue
        after, overlaps = contents.replay(joined[0].before, joined)
        change = Change(path, joined[0].before, after)
        if change.before == after:
            continue
        entry = FileDiff(printable(path), status_of(change), during=during(own))
        entry.by_job = any(revision.author.kind == "job" for revision in own)
        entry.entangled, entry.uncovered = bool(overlaps), uncovered_reason(change[1:])
        if not entry.uncovered:
            patch = patches.make_patch(contents, change._replace(path=prefix + path))
            entry.added, entry.removed, entry.binary = patch.added, patch.removed, patch.binary
            entry.patch = patch.data if form == "patch" else b""
        if form == "diff":
            entry.diff = patches.readable(contents, change, SHOWN_LIMIT_BYTES)
        found.append(entry)
    return found
