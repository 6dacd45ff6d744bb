"""What a command did to other sessions' work: what comes back, and who must be told."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from outlast.workspace.contents import Contents, runs
from outlast.workspace.projects import find_repository, position
from outlast.workspace.repositories import Committed
from outlast.workspace.store import RECENT
from outlast.workspace.tree import AcceptedTree
from outlast.workspace.versions import (
    ABSENT,
    Author,
    Change,
    Revision,
    blob_id,
    blob_of,
    is_covered,
    is_restorable,
    mode_of,
    same_content,
)

_REPOSITORY_LIMIT = 32


def positions(tree: AcceptedTree) -> dict[str, str]:
    """Where HEAD and the stash are, in the workspace's repository and those nested in it."""
    found = {}
    for folder in {"", *tree.repositories[:_REPOSITORY_LIMIT]}:
        if repository := find_repository(os.path.normpath(os.path.join(tree.root, folder))):
            found[ascii(folder)] = ascii(position(repository))
    return found


def restore(
    tree: AcceptedTree, author: Author, began: dict[str, str], protected: Collection[str]
) -> None:
    """Put back the uncommitted changes of protected sessions that this command discarded."""
    made = tree.store.made_in_call(author)
    if not made or made[-1].author.kind == "restored" or tree.sessions.isdisjoint(protected):
        return
    now = positions(tree)
    moved = [f for f in ("", *tree.repositories) if began.get(ascii(f)) != now.get(ascii(f))]
    changes = [change for revision in made for change in revision.changes]
    renamed = {blob_of(change.after) for change in changes if is_covered(change.after)}
    contents, committed, restored = tree.contents(), Committed(tree.root), []
    for path, before, after in changes:
        if any(not folder or path.startswith(folder + "/") for folder in moved):
            continue
        if not is_restorable(before) or not is_restorable(after):
            continue
        if after == ABSENT and blob_of(before) in renamed:
            continue
        history = [r for r in tree.store.history(path) if r.number < made[0].number]
        if any(revision.author.session in protected for revision in history):
            change = Change(path, before, after)
            wanted = _with_work_back(contents, change, history, protected, committed.blobs(path))
            if wanted != after:
                restored.append(Change(path, after, wanted))
    if restored:
        tree.publish_all(author._replace(kind="restored"), restored, contents)


def _with_work_back(
    contents: Contents,
    change: Change,
    history: list[Revision],
    protected: Collection[str],
    in_git: tuple[str, str],
) -> str:
    _, before, after = change
    versions = [history[0].changes[0].before, *(r.changes[0].after for r in history)]
    # A version that was put right at once marks no point that the file really went back to.
    kinds = [revision.author.kind for revision in history] + ["command"]
    stood = [index for index in range(len(versions)) if kinds[index] != "restored"]
    returned_to = [index for index in stood if same_content(versions[index], after)]
    if not (after == ABSENT or returned_to or any(_is(contents, after, blob) for blob in in_git)):
        return after  # new bytes, such as a formatter's
    in_head = [index for index in stood if _is(contents, versions[index], in_git[0])]
    start = max([0, *returned_to, *in_head])
    theirs = runs(r.changes[0] for r in history[start:] if r.author.session in protected)
    live = [run for run in theirs if contents.shows(before, run) is not False]
    wanted, overlaps = contents.replay(after, live)
    return before if overlaps else wanted


def _is(contents: Contents, version: str, blob: str) -> bool:
    """Whether git's blob is this version, which may have been checked out with CRLF."""
    if not blob or not is_covered(version):
        return False
    return blob in (blob_of(version), blob_id(contents.read(version).replace(b"\r\n", b"\n")))


def victims(
    tree: AcceptedTree,
    revision: Revision,
    is_other: Callable[[str], bool],
    is_at_work: Callable[[str], bool],
) -> dict[str, list[str]]:
    """The paths in which the revision took away each other session's work, or brought it back.

    The committed work of a session that is done is the project's, for anyone to change.
    """
    contents, committed = tree.contents(), Committed(tree.root)
    found: dict[str, list[str]] = defaultdict(list)
    for path, before, after in revision.changes if any(map(is_other, tree.sessions)) else ():
        if revision.author.kind == "restored":
            before, after = after, before
        work: dict[str, list[Change]] = defaultdict(list)
        for earlier in tree.store.history(path, RECENT):
            if earlier.number < revision.number and is_other(earlier.author.session):
                work[earlier.author.session] += earlier.changes
        for session, changes in work.items():
            lost = [
                run for run in runs(changes)[-8:] if _took(contents, run, before, after, revision)
            ]
            if lost and revision.author.kind != "restored" and not is_at_work(session):
                lost = [run for run in lost if not _is_committed(contents, committed, run)]
            if lost:
                found[session].append(path)
    return found


def _is_committed(contents: Contents, committed: Committed, run: Change) -> bool:
    mode = mode_of(like) if is_covered(like := run.after or run.before) else 0
    has_crlf = is_covered(like) and b"\r\n" in contents.read(like)
    for data in committed.lately(run.path):
        if data and has_crlf and b"\r\n" not in data:  # as git would check it out
            data = data.replace(b"\n", b"\r\n")
        if contents.shows(ABSENT if data is None else contents.add(mode, data), run):
            return True
    return False


def _took(contents: Contents, run: Change, before: str, after: str, revision: Revision) -> bool:
    if (has := contents.shows(after, run)) or (had := contents.shows(before, run)) is False:
        return False
    if revision.author.kind == "restored" or (had and has is False):
        return True
    versions = (run.before, run.after, before, after)
    if run.after == ABSENT or not all(map(is_restorable, versions)):
        return bool(had)
    # A merge cannot tell a lost line from one that has only gained a neighbour.
    old, new, was, now = (
        Counter(filter(bytes.strip, contents.read(version).splitlines())) for version in versions
    )
    return bool(((new - old) & was) - now or ((old - new) - was) & now)
