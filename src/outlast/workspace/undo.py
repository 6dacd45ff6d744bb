"""Taking changes back, merged against all that came later. These functions block."""

import os
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from outlast.errors import UsageError
from outlast.workspace import files, review
from outlast.workspace.contents import Contents, runs
from outlast.workspace.merge import Overlap
from outlast.workspace.tree import AcceptedTree
from outlast.workspace.versions import ABSENT, USER, Author, Change, Revision, printable


class Region(Struct):
    line: int
    now: str
    restored: str


class Conflict(Struct):
    path: str
    reason: str
    regions: list[Region] = []


class Reverted(Struct):
    path: str
    action: str  # restore, delete or recreate
    during: list[str]  # the commands and jobs under which it changed; the user may have too


class Undoing(Struct):
    files: list[Reverted]
    conflicts: list[Conflict]  # these files stay as they are
    uncovered: dict[str, str]  # and so do these, each for this reason
    through: int  # the last revision considered
    can_redo: bool = False  # an earlier undo can be taken back


Plan = tuple[Undoing, list[Change], Contents]
_ACTIONS = {"added": "recreate", "deleted": "delete", "modified": "restore"}


def check_kept(root: str, revisions: Sequence[Revision], kept: Sequence[str]) -> None:
    """A slip in its name would undo the very file that was to be kept."""
    for path in kept:
        if not os.path.lexists(os.path.join(root, path)) and not review.by_path(revisions, [path]):
            raise UsageError(
                f"Nothing was undone: there is no {printable(path)} to keep. Check its name."
            )


def draw_up(
    tree: AcceptedTree,
    revisions: Sequence[Revision],
    only: Sequence[str],
    without: Sequence[str],
    force: bool,
) -> Plan:
    """With `force`, the old lines win over later work on the same lines."""
    undoing = Undoing([], [], {}, revisions[-1].number if revisions else 0)
    contents, changes = tree.contents(), []
    for path, own in review.by_path(revisions, only, without).items():
        back = [Change(path, after, before) for _, before, after in runs(review.changes_of(own))]
        current = tree.store.entry(path)[0]
        if ":" not in current and not tree.rules.is_ignored(path, False):
            current = ABSENT  # the disk may answer to the name in another letter case
        elif ":" not in current:
            current, data = files.look_at(tree.root, path, tree.secrets)
            if data is not None:
                contents.added[current] = data
            current = ABSENT if current in ("special:", "unreadable:") else current
        wanted, overlaps = contents.replay(current, reversed(back))
        if wanted == current and not overlaps:
            continue
        if reason := review.uncovered_reason((current, wanted)):
            undoing.uncovered[printable(path)] = reason
        elif overlaps and not force:
            undoing.conflicts.append(_conflict(path, current, wanted, overlaps))
        elif wanted != current:
            changes.append(Change(path, current, wanted))
            action = _ACTIONS[review.status_of(changes[-1])]
            undoing.files.append(Reverted(printable(path), action, review.during(own)))
    return undoing, changes, contents


def carry_out(
    tree: AcceptedTree, author: Author, undoing: Undoing, changes: list[Change], contents: Contents
) -> Undoing:
    tree.cover([change.path for change in changes], USER)
    failures = tree.publish_all(author, changes, contents) if changes else {}
    failed = {printable(path): reason for path, reason in failures.items()}
    undoing.files = [entry for entry in undoing.files if entry.path not in failed]
    undoing.conflicts += [Conflict(path, reason) for path, reason in failed.items()]
    return undoing


def outcome_of(revision: Revision) -> Undoing:
    done = [
        Reverted(printable(change.path), _ACTIONS[review.status_of(change)], [])
        for change in revision.changes
    ]
    return Undoing(done, [], {}, revision.number)


def standing_undos(revisions: Sequence[Revision]) -> list[Revision]:
    """The latest first, each with only the files that no redo has taken back."""
    undos = [revision for revision in revisions if revision.author.kind == "undo"]
    standing: dict[str, list[int]] = defaultdict(list)
    for revision in revisions:
        for change in revision.changes:
            if revision.author.kind == "undo":
                standing[change.path].append(revision.number)
            elif revision.author.kind == "redo":
                del standing[change.path][-1:]
    left = (
        undo._replace(changes=[c for c in undo.changes if undo.number in standing[c.path]])
        for undo in reversed(undos)
    )
    return [undo for undo in left if undo.changes]


def draw_up_redo(
    tree: AcceptedTree,
    revisions: Sequence[Revision],
    only: Sequence[str],
    without: Sequence[str],
    force: bool,
) -> Plan:
    """Of the latest undo that has anything left to take back."""
    for undo in standing_undos(revisions):
        plan = draw_up(tree, [undo], only, without, force)
        if plan[0].files or plan[0].conflicts or plan[0].uncovered:
            return plan
    return draw_up(tree, [], only, without, force)


def _conflict(path: str, current: str, wanted: str, overlaps: list[Overlap]) -> Conflict:
    regions = [Region(*overlap) for overlap in overlaps[:20] if overlap.line]
    if current == ABSENT:
        reason = "it has been deleted since"
    elif wanted == ABSENT:
        reason = "undoing would delete it, and others have changed it since"
    else:
        reason = "later work changed " + ("the same lines" if regions else "it too")
    return Conflict(printable(path), reason, regions)
