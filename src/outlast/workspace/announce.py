"""Bringing revisions into the journal, and telling the sessions that they concern."""

from typing import TYPE_CHECKING, NamedTuple

from outlast.journal.events.workspace import Changed
from outlast.workspace import discards
from outlast.workspace.tree import AcceptedTree
from outlast.workspace.versions import (
    Revision,
    is_restorable,
    name_some,
    printable,
    why_uncovered,
)

if TYPE_CHECKING:
    from outlast.workspace.people import People

PATHS_IN_EVENT = 20


class Report(NamedTuple):
    revision: Revision
    victims: dict[str, list[str]]


def take_reports(tree: AcceptedTree, people: People) -> list[Report]:
    """Blocks, since it compares the contents of files that several sessions have changed."""
    revisions, tree.unannounced = tree.unannounced, []
    reports: list[Report] = []
    for revision in revisions:
        found: dict[str, list[str]] = {}
        if revision.author.kind in ("command", "job", "restored"):
            found = discards.victims(
                tree, revision, people.others(revision.author.session), people.is_at_work
            )
        if revision.author.kind == "restored" and reports:
            for paths in reports[-1].victims.values():
                back = {change.path for change in revision.changes}
                paths[:] = [path for path in paths if path not in back]
        reports.append(Report(revision, found))
    return reports


def announce(root: str, report: Report, people: People) -> None:
    number, tree, _, author, changes = report.revision
    first = tuple(printable(change.path) for change in changes[:PATHS_IN_EVENT])
    event = Changed(root, number, tree, author.kind, first, len(changes), author.call)
    # A workspace that only overlaps the author's keeps the history, and tells nobody.
    if people.works_in(author.session, root):
        event.notes = tuple(_tell(report, people))
        people.sessions.load(author.session).record(event)
    else:
        people.journal.append("", event)


def _tell(report: Report, people: People) -> list[str]:
    """Returns the notes for the result of the command that made the revision."""
    (_, _, _, author, changes), victims = report
    paths = [change.path for change in changes]
    name, notes = people.name(author.session), []
    for victim, lost in victims.items():
        if not lost:
            continue
        other, files = people.name(victim), name_some(lost)
        if author.kind == "restored":
            notes.append(
                f"This command discarded uncommitted work of {other}, who is still working, in "
                f"{files}. That work was put back. Revert only your own changes."
            )
            told = f"{name} ran `{author.label}`, which discarded your work in {files}. It is back."
        else:
            what = f"While your job `{author.label}` ran, something" if author.kind == "job" else ""
            notes.append(
                f"{what or 'This command'} overwrote work of {other} in {files}. A copy is kept: "
                f"the user can restore it with `outlast undo {name}`."
            )
            told = (
                f"Your work in {files} was overwritten while {name} ran `{author.label}`. Read the "
                f"files again. A copy is kept: the user can restore it with `outlast undo {name}`."
            )
        people.tell(victim, told)
    if author.kind in ("undo", "redo"):
        did = "undid" if author.kind == "undo" else "took back the undo of"
        text = f"The user {did} your changes in {name_some(paths)}. Read them before you go on."
        people.tell(author.session, text)
    elif author.kind == "job":
        for note in notes:
            people.tell(author.session, note)
        return []
    uncovered = [
        f"{printable(path)} ({why_uncovered(version)})"
        for path, before, after in changes
        if not is_restorable(version := after if is_restorable(before) else before)
    ]
    if uncovered and author.kind == "command":
        notes.append(f"Undo does not cover {name_some(uncovered)}.")
    return notes
