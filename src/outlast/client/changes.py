"""Reviewing a session's changes, for every front end. Each function blocks and gives plain JSON.

`commit` and `merge` run git in this process, so that hooks and signing get the user's terminal,
agents and environment.
"""

import os
from contextlib import closing, contextmanager

from outlast.errors import Conflict, OutlastError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from typing import Any

    from outlast.client.connection import Connection, Json


def diff(
    connection: Connection,
    session: str,
    *,
    form: str = "diff",
    paths: Sequence[str] = (),
    after_step: int | None = None,
) -> Json:
    """`files` (see `FileDiff`) and `uncovered`. The form is "stat", "diff" or "patch"."""
    found: Json = connection.call(
        "workspace.diff", session=session, form=form, paths=paths, after_step=after_step
    )
    return found


def relative_paths(paths: Sequence[str], root: str, start: str) -> list[str]:
    """Paths that count from `start`, as the history of the workspace at `root` spells them."""
    from outlast.system import disk

    found = []
    for path in paths:
        real = os.path.abspath(os.path.join(start, path))
        above, name = os.path.split(real)
        real = (
            os.path.join(disk.canonical(above), name)
            if os.path.islink(real)
            else disk.canonical(real)
        )
        if not os.path.join(real, "").startswith(os.path.join(root, "")):
            raise UsageError(f"{path} is outside the session's workspace, {root}.")
        found.append(real[len(root) :].strip(os.sep).replace(os.sep, "/"))
    return found


def patch_of(found: Json) -> bytes:
    """What `git apply` takes, from a `diff` in the form "patch"."""
    import binascii

    return b"".join(binascii.a2b_base64(entry["patch"]) for entry in found["files"])


def preview_undo(connection: Connection, session: str, **options: Any) -> Json:
    """An `Undoing`, and the lease's `holder`. Options: paths, keep, after_step, redo and force.

    Show a person the files with anything in `during` before going on: the user may have saved
    them while that command ran.
    """
    found = connection.call("workspace.preview_undo", session=session, inside=_inside(), **options)
    return dict(found["undoing"], holder=found["holder"])


def undo(connection: Connection, session: str, **options: Any) -> Json:
    """Takes the preview's options, its `through` to undo no more than was shown, and a `key`."""
    key = options.pop("key", "") or os.urandom(12).hex()
    done: Json = connection.call(
        "workspace.undo", request_id=key, session=session, key=key, inside=_inside(), **options
    )
    return done


def commit(
    connection: Connection,
    session: str,
    message: str,
    *,
    paths: Sequence[str] = (),
    jobs: bool = False,
    env: Mapping[str, str] = os.environ,
    on_wait: Callable[[str], object] | None = None,
) -> Json:
    """`commit` ("" if there was nothing to commit), `files`, `left_out` and git's `output`."""
    from outlast.workspace.commits import Committer
    from outlast.workspace.store import Store

    if not message.strip():
        raise UsageError("A commit needs a message. Give one with -m.")
    found = connection.call("workspace.locate", session=session)
    info = found["session"]
    with closing(Store(found["store"])) as store:
        committer = Committer(store, info["workspace"], env)
        request = (info["id"], found["family"], message, paths, jobs)
        if not committer.has_hook_before_commit():
            return committer.commit(*request)._asdict()
        with _lease(connection, committer.top, f"commit {info['name']}", on_wait):
            connection.call("workspace.locate", session=session)  # what came before is no hook's
            try:
                return committer.commit(*request)._asdict()
            except OutlastError:
                connection.call("workspace.credit_hook", session=session, paths=committer.offered)
                raise


def merge(
    connection: Connection,
    session: str,
    message: str | None = None,
    *,
    env: Mapping[str, str] = os.environ,
    on_wait: Callable[[str], object] | None = None,
) -> Json:
    """Commit what is left in the session's worktree, and merge it where the session started.

    Gives `commit` ("" if there was nothing to merge), `branch`, `into`, `worktree` and `files`.
    """
    from outlast.workspace import homecoming

    info = connection.call("workspace.locate", session=session)["session"]
    name = info["name"]
    if not info["origin"]:
        raise UsageError(f"{name} has no worktree: it works in place. Use `outlast commit {name}`.")
    if info["state"] in ("working", "waiting"):
        raise Conflict(f"{name} is still working. Run `outlast wait {name}` first.")
    with _lease(connection, info["origin"], f"merge {name}", on_wait):
        return homecoming.merge(info, message, env)


def prune(connection: Connection, *, days: float = 30, apply: bool = False) -> list[Json]:
    """A `Pruned` for each workspace. Without `apply`, only what would go."""
    found: list[Json] = connection.call("workspace.prune", days=days, apply=apply)
    return found


@contextmanager
def _lease(
    connection: Connection, folder: str, label: str, on_wait: Callable[[str], object] | None
) -> Iterator[None]:
    """While git changes the folder, no session writes to it or is credited with the changes."""
    key = os.urandom(8).hex()
    request = {"key": key, "folder": folder, "label": label, "inside": _inside()}
    if holder := connection.call("workspace.hold", wait=False, **request)["holder"]:
        if on_wait:
            on_wait(holder)
        connection.call("workspace.hold", **request)
    try:
        yield
    finally:
        connection.call("workspace.release", key=key)


def _inside() -> str:
    """The call whose command this process belongs to, if any."""
    return os.environ.get("OUTLAST_CALL", "")
