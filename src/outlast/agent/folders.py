"""Which folders can be workspaces."""

import os
from typing import TYPE_CHECKING

from outlast.display import literal
from outlast.errors import Refused, UsageError
from outlast.home import Home
from outlast.system import disk

if TYPE_CHECKING:
    from outlast.agent.session import Session


def admit(home: Home, path: str) -> str:
    """The folder's one spelling, or an error that says why it cannot be worked in."""
    if not os.path.isabs(path) or not os.path.isdir(path):
        raise UsageError(f"{literal(path)} is not a folder. Name an existing one by its full path.")
    root = disk.canonical(path)
    check_apart(home, root)
    return root


def check_apart(home: Home, root: str) -> None:
    if disk.contains(root, home.path):
        raise Refused(
            f"The workspace {root} contains Outlast's home, {home.path}, whose records agents must "
            "not reach. Work in a project's own folder, or set OUTLAST_HOME to a folder elsewhere."
        )
    if disk.contains(home.path, root):
        raise Refused(
            f"The workspace {root} is inside Outlast's home, {home.path}. Move one of them, and "
            "set OUTLAST_HOME if the home moves."
        )


def revalidate(session: Session) -> None:
    """A session works only in the folder that it recorded, wherever its client stands."""
    if not os.path.isdir(session.root) or disk.canonical(session.root) != session.root:
        raise UsageError(
            f"The workspace {session.root} was moved or deleted. Put it back and run `outlast "
            f"resume {session.name}`, or run `outlast resume {session.name} --relink` "
            "where it is now."
        )
    check_apart(session.home, session.root)
    session.runtime.workspaces.open(session.root)
