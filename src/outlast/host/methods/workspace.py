"""A session's changes: showing them, taking them back, and forgetting old ones.

A delegate's changes count as its parent's too. Paths are from the workspace, with "/".
"""

import asyncio
import bisect
import os
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from outlast.agent import folders
from outlast.agent.status import is_live
from outlast.errors import Conflict, UsageError
from outlast.host.methods import Params, SessionParams, change, query, repeatable
from outlast.journal.events import Called, Replied
from outlast.journal.events.workspace import Changed
from outlast.workspace import prune as pruning
from outlast.workspace import review
from outlast.workspace import undo as undoing
from outlast.workspace.lease import Claim
from outlast.workspace.people import with_delegates
from outlast.workspace.projects import prefix_in_repository
from outlast.workspace.store import Store, database_path, store_folder
from outlast.workspace.tree import AcceptedTree
from outlast.workspace.versions import USER, Author, is_covered, printable, why_uncovered

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host
    from outlast.host.server import Peer


class Selection(SessionParams, kw_only=True):
    paths: tuple[str, ...] = ()  # only these files and folders
    after_step: Annotated[int, Meta(ge=0)] | None = None  # only what came after this step


class Diff(Selection, kw_only=True):
    form: Literal["stat", "diff", "patch"] = "diff"


class Undo(Selection, kw_only=True):
    keep: tuple[str, ...] = ()  # files and folders to leave alone
    redo: bool = False  # take back the last undo instead
    force: bool = False
    through: int | None = None  # from the preview: refuse if the session has changed more since
    key: str = ""  # by which a retry finds the undo that a crash interrupted, and does no second
    inside: str = ""  # the call whose command is asking, which lends its lease


class Credit(SessionParams, kw_only=True):
    paths: list[str]


class Release(Params, kw_only=True):
    key: str


class Hold(Release, kw_only=True):
    folder: str
    label: str
    inside: str = ""
    wait: bool = True


class Prune(Params, kw_only=True):
    days: Annotated[float, Meta(ge=0)] = 30
    apply: bool = False


@query
async def diff(host: Host, params: Diff) -> object:
    """`files` holds a `FileDiff` each. `uncovered` names files of which no copy is kept."""
    root, family = host.sessions.info(params.session).workspace, _family(host, params.session)
    if (workspace := host.workspaces.get(root)) and workspace.has_jobs:
        await workspace.accept()
    first = _first_revision(host, params, family)

    def read(store: Store) -> dict[str, object]:
        revisions = [revision for revision in store.made_by(family) if revision.number >= first]
        prefix = prefix_in_repository(root)
        uncovered = list(store.uncovered().items())[:100]
        return {
            "files": review.diff(store, revisions, params.paths, params.form, prefix),
            "uncovered": {printable(path): why_uncovered(version) for path, version in uncovered},
        }

    found = await asyncio.to_thread(_with_store, store_folder(host.home, root), read)
    return found or {"files": [], "uncovered": {}}


@repeatable
async def locate(host: Host, params: SessionParams) -> object:
    """What a client needs to commit or merge the session's changes with the user's own git."""
    info = host.sessions.info(params.session)
    folders.revalidate(session := host.sessions.load(params.session))
    await session.workspace.accept()
    store = store_folder(host.home, info.workspace)
    return {"session": info, "family": sorted(_family(host, info.id)), "store": store}


@repeatable
async def credit_hook(host: Host, params: Credit) -> object:
    """A hook that refuses a commit often mends its files. The next try must hold the mending."""
    folders.revalidate(session := host.sessions.load(params.session))
    author = Author("command", session.id, os.urandom(8).hex(), "the pre-commit hook")

    def record(tree: AcceptedTree) -> None:
        known = [path for path in params.paths if is_covered(tree.store.entry(path)[0])]
        tree.record_paths(author, known)

    await session.workspace.work(record)
    return None


@repeatable
async def preview_undo(host: Host, params: Undo) -> object:
    """What `undo` would do now, as an `Undoing`, and whose lease it would wait for."""
    folders.revalidate(session := host.sessions.load(params.session))
    workspace, draw_up = session.workspace, _planner(host, params)
    if params.key and host.requests.earlier_answer(params.key):
        return {"undoing": undoing.Undoing([], [], {}, 0), "holder": None}  # it will do no more
    await workspace.accept()
    plan = await workspace.work(lambda tree: draw_up(tree)[0])
    holder = workspace.leases.blocker(_users_claim(host, workspace.root, USER, params.inside))
    return {"undoing": plan, "holder": holder and holder.describe()}


@change
async def undo(host: Host, params: Undo) -> object:
    """Answers with the `Undoing` that was carried out."""
    folders.revalidate(session := host.sessions.load(params.session))
    workspace, draw_up = session.workspace, _planner(host, params)
    author = Author(
        "redo" if params.redo else "undo", session.id, params.key, f"undo {session.name}"
    )

    def carry_out(tree: AcceptedTree) -> undoing.Undoing:
        if params.key and (made := tree.store.made_in_call(author)):
            return undoing.outcome_of(made[0])
        return undoing.carry_out(tree, author, *draw_up(tree))

    claim = _users_claim(host, workspace.root, author, params.inside)
    await workspace.leases.take(claim, lambda _: nullcontext())
    try:
        await workspace.accept_before(claim)
        done = await workspace.work(carry_out)
        await workspace.record_in_overlapping(author)
    finally:
        workspace.leases.release(claim)
    return done


@repeatable
async def hold(host: Host, params: Hold, peer: Peer) -> object:
    """Take a folder's lease for the user's own git, until `release` or the connection's end.

    Without `wait`, a lease that is not free is not taken, and `holder` says who has it.
    """
    leases, author = host.workspaces.leases, Author("user", "", params.key, params.label)
    claim = _users_claim(host, params.folder, author, params.inside)
    if not params.wait and (holder := leases.blocker(claim)):
        return {"holder": holder.describe()}
    await leases.take(claim, lambda _: nullcontext())
    holding = asyncio.create_task(_until_cancelled(), name=params.key)
    holding.add_done_callback(lambda _: leases.release(claim))
    holding.add_done_callback(peer.reading.discard)
    peer.reading.add(holding)
    return {"holder": None}


@query
async def release(host: Host, params: Release, peer: Peer) -> object:
    for task in peer.reading:
        if task.get_name() == params.key:
            task.cancel()
    return None


@repeatable
async def prune(host: Host, params: Prune) -> object:
    """A `Pruned` for each workspace. Without `apply`, only what would go."""
    live = [session.id for session in host.sessions.loaded() if is_live(session.state)]
    busy, before = with_delegates(live, host.sessions.all()), time.time() - params.days * 86400
    in_use = {store_folder(host.home, root): root for root in host.workspaces.roots()}
    reports = []
    for name in sorted(os.listdir(host.home.objects)) if os.path.isdir(host.home.objects) else ():
        folder = os.path.join(host.home.objects, name)
        root = in_use.get(folder)
        if root and params.apply and not os.path.isdir(root):
            await host.workspaces.forget(root)

        def run(store: Store) -> pruning.Pruned:
            return pruning.prune(store, before, busy, params.apply)

        if root and (workspace := host.workspaces.get(root)) and os.path.isdir(root):
            reports.append(await workspace.work(lambda tree: run(tree.store)))
        elif report := await asyncio.to_thread(_with_store, folder, run):
            reports.append(report)
    return reports


async def _until_cancelled() -> None:
    await asyncio.Event().wait()


def _users_claim(host: Host, root: str, author: Author, inside: str) -> Claim:
    return Claim(root, author, "the user", host.workspaces.leases.lenders_to(inside))


def _with_store[T](folder: str, use: Callable[[Store], T]) -> T | None:
    """A connection of its own, which takes no lock and records nothing."""
    if not os.path.exists(database_path(folder)):
        return None
    with closing(Store(folder)) as store:
        return use(store)


def _family(host: Host, session_id: str) -> set[str]:
    return with_delegates([session_id], host.sessions.all())


def _first_revision(host: Host, params: Selection, family: set[str]) -> float:
    """A step is one reply of the model; where there is no model, one call."""
    if params.after_step is None:
        return 0
    session = host.sessions.load(params.session)
    if session.state.has_model:
        starts = {e.step: e.seq for e in host.journal.read(session=session.id, types=[Replied])}
    else:
        calls = host.journal.read(session=session.id, types=[Called])
        starts = {step: event.seq for step, event in enumerate(calls, 1)}
    steps = sorted(starts)
    if params.after_step > (last := steps[-1] if steps else 0):
        raise UsageError(f"{session.name} has only {last} steps. `outlast log` shows them.")
    if params.after_step == last:
        return float("inf")
    after = starts[steps[bisect.bisect_right(steps, params.after_step)]]
    later = (
        event.revision
        for member in family
        if host.sessions.info(member).workspace == session.root  # a worktree counts its own
        for event in host.journal.read(session=member, types=[Changed], after=after, limit=1)
    )
    return min(later, default=float("inf"))


def _planner(host: Host, params: Undo) -> Callable[[AcceptedTree], undoing.Plan]:
    family = _family(host, params.session)
    first = _first_revision(host, params, family)

    def draw_up(tree: AcceptedTree) -> undoing.Plan:
        revisions = tree.store.made_by(family)
        chosen = [revision for revision in revisions if revision.number >= first]
        undoing.check_kept(tree.root, chosen, params.keep)
        draw = undoing.draw_up_redo if params.redo else undoing.draw_up
        plan = draw(tree, chosen, params.paths, params.keep, params.force)
        if params.through not in (None, plan[0].through):
            raise Conflict("The session's changes are no longer the ones shown. Undo again.")
        plan[0].can_redo = bool(undoing.standing_undos(revisions))
        return plan

    return draw_up
