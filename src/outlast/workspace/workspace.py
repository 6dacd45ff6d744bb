"""A workspace as the host's loop sees it: the lease, and the accepted tree behind a thread."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from outlast.display import describe_call, one_line
from outlast.errors import OutlastError
from outlast.journal.events.workspace import Changed, Guarded
from outlast.workspace.lease import Claim
from outlast.workspace.patience import persevere
from outlast.workspace.versions import USER, Author, Kind, blob_of

if TYPE_CHECKING:
    from outlast.tools.base import Call
    from outlast.workspace.announce import Report
    from outlast.workspace.registry import Workspaces
    from outlast.workspace.store import Store
    from outlast.workspace.tree import AcceptedTree


IMPORT_DELAY_S = 0.5  # by then the first model request has left, and the model is thinking
READ_CACHE_BYTES = 2 * 2**20

log = logging.getLogger(__name__)


class Workspace:
    def __init__(self, workspaces: Workspaces, root: str) -> None:
        self.root = root
        self.used = time.monotonic()
        self.recently_read: dict[str, bytes] = {}  # by blob: the store may never get these
        self._read_bytes = 0
        self._all, self.people, self.leases = workspaces, workspaces.people, workspaces.leases
        self._tree: AcceptedTree | None = None
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[object]] = set()
        self._claims: dict[str, Claim] = {}
        self._jobs: dict[tuple[str, str], Author] = {}
        self._background = USER  # whose the changes are that nobody holds the lease for
        self._timer = asyncio.get_running_loop().call_later(IMPORT_DELAY_S, self._import_early)

    @property
    def store(self) -> Store:
        """Once anything has been accepted."""
        assert self._tree is not None
        return self._tree.store

    @property
    def idle(self) -> bool:
        return not (self._tasks or self._claims or self._jobs)

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    @property
    def _is_imported(self) -> bool:
        return self._tree is not None and self._tree.is_imported

    def is_ignored(self, path: str, is_folder: bool) -> bool:
        assert self._tree is not None
        return self._tree.rules.is_ignored(path, is_folder)

    def remember(self, version: str, data: bytes) -> None:
        """Keep what a session has read for a while, as the base of a later merge."""
        if blob_of(version) not in self.recently_read:
            self.recently_read[blob_of(version)] = data
            self._read_bytes += len(data)
            while self._read_bytes > READ_CACHE_BYTES:
                self._read_bytes -= len(self.recently_read.pop(next(iter(self.recently_read))))

    async def accept(self) -> str:
        """The accepted tree's id, with pending edits in it but not those of a running command."""
        await self._record(None)
        assert self._tree is not None
        return self._tree.id

    async def take_lease(self, call: Call, kind: Kind, label: str = "") -> Claim:
        """Until the call's result. What changed before is accepted first, as whoever's it is."""
        claim = self._claim(call, kind, label)
        await self.leases.take(claim, call.session.waiting)
        first = call.session.waiting("the workspace's first import")
        with nullcontext() if self._is_imported else first:
            await self.accept_before(claim)
        return claim

    async def accept_before(self, claim: Claim) -> None:
        """A lender's command may be under way: its changes so far are its own."""
        lender = next((c for c in reversed(self.leases.holders(self.root)) if c.changing), None)
        claim.changing = claim.author.kind == "command"
        workspaces = self._all.overlapping(self.root)
        is_alone = not (lender or self._jobs or len(workspaces) > 1)
        if claim.author.kind == "tool" and self._is_imported and is_alone:
            return  # the writer accepts the user's changes to its own paths, and needs no scan
        for workspace in workspaces:
            await workspace._record(lender.author if lender else workspace._background_author())

    async def begin_command(self, call: Call, label: str = "") -> None:
        claim = await self.take_lease(call, "command", label)
        if self._protected_from(call):
            from outlast.workspace import discards

            assert self._tree is not None
            claim.positions = discards.positions(self._tree)
            call.session.record(Guarded(call.key, claim.positions))

    def reclaim(self, call: Call, kind: Kind = "command") -> None:
        claim = self._claim(call, kind, "")
        claim.changing = True
        for guard in self.people.journal.read(key=f"guarded:{call.key}", types=[Guarded]):
            claim.positions = guard.positions
        self.leases.seize(claim)

    def claim_of(self, call: Call) -> Claim:
        return self._claims[call.key]

    async def end_command(self, call: Call) -> str:
        """Record its changes and put back what it discarded. Returns a note for its result."""
        claim = self._claims.get(call.key)
        if claim is None:
            return ""
        author, began = claim.author, claim.positions
        session, intent, notes = call.session, call.pending.intent, []

        async def record() -> None:
            await self.record_in_overlapping(author)
            if began is None:
                await self._record(author)
            elif not self._is_quiet() or call.action != "run":
                protected = self._protected_from(call)
                await self.work(lambda tree: _end_guarded(tree, author, began, protected))
                await self.record_in_overlapping(author._replace(kind="restored"))

        try:
            await persevere(session, record)
        except OutlastError as error:
            notes.append(f"This command's changes were not recorded. {error}")
        claim.changing = False
        if intent and session.state.seq > intent.seq:
            made = session.journal.read(session=session.id, types=[Changed], after=intent.seq)
            notes += [note for event in made if event.call == author.call for note in event.notes]
        return "\n".join(f"[{note}]" for note in notes)

    async def record_in_overlapping(self, author: Author) -> None:
        for workspace in self._all.overlapping(self.root):
            if workspace is not self:
                await workspace._record(author)

    def job_started(self, session_id: str, job_id: str, label: str = "") -> None:
        self._jobs[session_id, job_id] = Author(
            "job", session_id, job_id, one_line(label or job_id)
        )

    async def job_ended(self, session_id: str, job_id: str) -> None:
        """Its last changes are recorded, unless a command is under way that may have made them."""
        if (author := self._jobs.pop((session_id, job_id), None)) is None:
            return
        try:
            for workspace in self._all.overlapping(self.root):
                await workspace._record(None, otherwise=author)
        except OutlastError as error:
            log.warning("The changes of job %s were not recorded: %s", job_id, error)

    async def work[T](self, function: Callable[[AcceptedTree], T]) -> T:
        """Run it in a thread, alone, to its end even if the caller is cancelled."""
        return await asyncio.shield(self._start(function))

    async def finish(self) -> None:
        """Wait for the work in hand, unless it is only the first import."""
        self._timer.cancel()
        if self._tree is None:
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def close(self) -> None:
        self._timer.cancel()
        if self._tree is not None:
            self._tree.close()

    def _claim(self, call: Call, kind: Kind, label: str) -> Claim:
        session, request, key = call.session, call.pending.request, call.key
        label = one_line(session.redact(label or describe_call(request.name, request.arguments)))
        author = Author(kind, session.id, key, label.removeprefix("shell "))
        started_by = self.leases.lenders_to(session.env.get("OUTLAST_CALL", ""))
        claim = Claim(self.root, author, session.name, self.people.lenders(session) | started_by)
        self._claims[key] = claim
        call.on_result(lambda: self._claims.pop(key, None))
        call.on_result(lambda: self.leases.release(claim))
        return claim

    def _protected_from(self, call: Call) -> set[str]:
        """The sessions whose work comes back if this command discards it."""
        if self._tree is None:  # a new host, which has yet to learn who has changed anything
            return self.people.working_beside(call.session)
        if self._tree.sessions <= {"", call.session.id}:
            return set()
        return self.people.working_beside(call.session) & self._tree.sessions

    def _background_author(self) -> Author:
        jobs = [job for other in self._all.overlapping(self.root) for job in other._jobs.values()]
        return jobs[-1] if jobs else USER

    def _is_quiet(self) -> bool:
        tree = self._tree
        return tree is not None and not (self._tasks or tree.is_publishing or tree.has_news())

    async def _record(self, author: Author | None, otherwise: Author | None = None) -> None:
        """With no author, only if no holder of the lease may be changing the folder."""
        if not self._is_quiet():
            await self.work(lambda tree: self._record_in(tree, author, otherwise))

    def _record_in(
        self, tree: AcceptedTree, author: Author | None, otherwise: Author | None
    ) -> None:
        changing = any(claim.changing for claim in self.leases.holders(self.root))
        if author or not changing or not tree.is_imported:
            tree.record(author or otherwise or self._background)

    def _import_early(self) -> None:
        if self._tree is None and not self._tasks:
            self._start(lambda tree: self._record_in(tree, None, None))

    def _start[T](self, function: Callable[[AcceptedTree], T]) -> asyncio.Task[T]:
        task = asyncio.create_task(self._take_turn(function))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, OutlastError):
            log.error("Work on %s failed", self.root, exc_info=error)

    async def _take_turn[T](self, function: Callable[[AcceptedTree], T]) -> T:
        from outlast.workspace import announce, opening

        async with self._turn:
            secrets = self.people.secrets()
            if self._tree is None:
                key = f"changed:{self.root}"
                last = self.people.journal.read(
                    key=key, types=[Changed], limit=1, newest_first=True
                )
                announced = last[0].revision if last else None
                self._tree = await opening.open_tree(self._all.home, self.root, secrets, announced)
            tree, reports = self._tree, list["Report"]()
            tree.secrets, self._background = secrets, self._background_author()
            self.people.refresh()

            def run() -> T:
                try:
                    if tree.is_publishing:
                        tree.finish_publishing()
                    return function(tree)
                finally:
                    reports.extend(announce.take_reports(tree, self.people))
                    tree.store.packs.close()  # on Windows, an open pack would hold up `git gc`

            try:
                return await asyncio.get_running_loop().run_in_executor(None, run)
            finally:
                for report in reports:
                    announce.announce(self.root, report, self.people)


def _end_guarded(
    tree: AcceptedTree, author: Author, began: dict[str, str], protected: set[str]
) -> None:
    from outlast.workspace import discards

    tree.record(author)
    if protected:
        discards.restore(tree, author, began, protected)
