"""A session's changes, typed. A module apart, since most programs need none of its imports."""

from typing import Any

import msgspec

from outlast.client import changes
from outlast.client.connection import Connection
from outlast.errors import NeedsPerson
from outlast.workspace.commits import Commit as Commit
from outlast.workspace.review import FileDiff as FileDiff
from outlast.workspace.undo import Undoing as Undoing


class Diff(msgspec.Struct, frozen=True):
    files: list[FileDiff]
    uncovered: dict[str, str]  # files of which no copy is kept, each with the reason

    def __str__(self) -> str:
        return "".join(file.diff for file in self.files)


def undo(
    connection: Connection, session: str, key: str, *, yes: bool, dry_run: bool, **options: Any
) -> Undoing:
    plan = msgspec.convert(changes.preview_undo(connection, session, key=key, **options), Undoing)
    if dry_run or not (plan.files or key):  # a key is spent even on nothing
        return plan
    if not yes and (doubtful := [file.path for file in plan.files if file.during]):
        error = NeedsPerson(
            "Nothing was undone. These changed during the session's commands, so they may hold a "
            f"save of the user's: {', '.join(doubtful[:10])}. Pass yes=True to undo them too, or "
            "name them in `keep`."
        )
        error.session = session
        raise error
    through = None if yes or key else plan.through  # a repeat must be the same request
    done = changes.undo(connection, session, key=key, through=through, **options)
    return msgspec.convert(done, Undoing)
