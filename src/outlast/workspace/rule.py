"""The write rule: what becomes of a session's write, given the version that it last saw. No I/O."""

from collections.abc import Container, Sequence
from typing import Literal

from outlast.workspace.versions import ABSENT, Author, Revision, same_content

Verdict = Literal[
    "publish",  # it knows what it is replacing
    "merge",  # somebody else has changed the file since it looked
    "unread",  # it would overwrite what it has never seen
    "deleted",  # somebody else has deleted the file since it looked
]


def decide(seen: str, current: str, history: Sequence[Revision], session: str) -> Verdict:
    """`seen` is ABSENT for a file that it never read. `history` is the file's, oldest first."""
    if same_content(seen, current) or seen == current == ABSENT:
        return "publish"
    since = changes_since(seen, history)
    if since and all(is_own(revision.author, (session,)) for revision in since):
        return "publish"  # a session never conflicts with its own commands
    if current == ABSENT:
        return "deleted"
    return "unread" if seen == ABSENT else "merge"


def changes_since(seen: str, history: Sequence[Revision]) -> Sequence[Revision] | None:
    """None if the file never was that version in the accepted tree."""
    for index in reversed(range(len(history))):
        if same_content(history[index].changes[0].before, seen):
            return history[index:]
    return None


def is_own(author: Author, sessions: Container[str]) -> bool:
    """A job's changes may really be the user's, and an undo always is."""
    return author.session in sessions and author.kind in ("tool", "command")
