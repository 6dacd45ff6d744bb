"""From a path as a model spells it to the one real file, under the session's policy."""

import os
from typing import TYPE_CHECKING, NamedTuple

from outlast.errors import ToolError
from outlast.sandbox import policy
from outlast.system import disk
from outlast.workspace.versions import printable

if TYPE_CHECKING:
    from outlast.agent.session import Session

PATH_LIMIT_CHARS = 4096


class Place(NamedTuple):
    real: str
    root: str  # the workspace, or for a file outside it, the top of its disk
    path: str  # from that root, with "/"
    inside: bool

    @property
    def shown(self) -> str:
        return printable((self.path or ".") if self.inside else self.real)


def for_reading(session: Session, given: str) -> Place:
    rules, absolute = policy.for_session(session), _absolute(session, given)
    if not absolute.startswith(session.root) and os.path.lexists(private := rules.locate(absolute)):
        absolute = private  # in the /tmp that the session's commands see
    place = _place(session, disk.canonical(absolute))
    rules.check_read(place.real)
    return place


def for_writing(session: Session, given: str, follow: bool = True) -> Place:
    """Without `follow`, a link stands for itself."""
    absolute = _absolute(session, given)
    if follow or not os.path.islink(absolute):
        place = _place(session, disk.canonical(absolute))
    else:
        above, name = os.path.split(absolute)
        place = _place(session, os.path.join(disk.canonical(above), name))
    if not place.inside:
        raise ToolError(
            f"{place.shown} is outside the workspace, {printable(session.root)}, and file tools "
            "change nothing there. Use a path inside it, or `shell` for a temporary file."
        )
    # A link's own name is judged by its folder, since the policy would follow it.
    rules = policy.for_session(session)
    if not os.path.islink(place.real):
        rules.check_write(place.real)
    elif rule := rules.write_rule(place.real):
        raise ToolError(f"The sandbox forbids changing {place.shown}: {rule}.")
    if ".git" in place.path.lower().split("/"):
        raise ToolError(f"{place.shown} is git's own. Change it with a git command.")
    if not place.path or (os.path.isdir(place.real) and not os.path.islink(place.real)):
        raise ToolError(f"{place.shown} is a folder. Name a file, or use `shell`.")
    if not is_valid_text(place.path):
        raise ToolError(f"The name {place.shown} is not valid UTF-8. Rename it with `shell`.")
    return place


def is_valid_text(path: str) -> bool:
    return path.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in path)


def _absolute(session: Session, given: str) -> str:
    if not given.strip() or len(given) > PATH_LIMIT_CHARS:
        raise ToolError("`path` must be a file's path, from the workspace or absolute.")
    if reason := disk.refuse_name(given):
        raise ToolError(f"Cannot use {printable(given)}: {reason}. Choose another name.")
    if given == "~" or given.startswith(("~/", "~" + os.sep)):
        given = policy.for_session(session).user_home + given[1:]
    return os.path.join(session.root, given)


def _place(session: Session, real: str) -> Place:
    inside = policy.within(real, session.root)
    root = session.root if inside else os.path.splitdrive(real)[0] + os.sep
    return Place(real, root, real[len(root) :].strip(os.sep).replace(os.sep, "/"), inside)
