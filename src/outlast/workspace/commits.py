"""A commit of one session's changes, made in an index of its own by the user's git. Blocks."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from outlast.errors import Conflict, UsageError
from outlast.system import locks
from outlast.workspace import review, staging, text
from outlast.workspace.contents import Contents, runs
from outlast.workspace.git import BARS_A_COMMIT, Git, refuse_if_under_way
from outlast.workspace.projects import find_repository, prefix_in_repository
from outlast.workspace.staging import NO_ENTRY, Entry
from outlast.workspace.store import Store
from outlast.workspace.versions import (
    ABSENT,
    Change,
    Revision,
    blob_id,
    blob_of,
    git_mode,
    is_covered,
    is_link,
    mode_of,
    name_some,
    printable,
    same_content,
)

_COMMITTING = "committing"
WAIT_LIMIT_S = 600


class Commit(NamedTuple):
    commit: str  # "" if there was nothing to commit
    files: list[str]
    left_out: dict[str, str]  # path to reason
    output: str = ""  # of git and its hooks


class Committer:
    def __init__(self, store: Store, root: str, env: Mapping[str, str]) -> None:
        repository = find_repository(root)
        if repository is None:
            raise UsageError(f"{root} is in no git repository. Run `git init` there first.")
        self._store, self._contents = store, Contents(store.read)
        self.top, self._git = repository.top, Git(repository.top, env)
        self._index = os.path.join(repository.git_dir, "index")
        self._prefix = prefix_in_repository(root)
        self.offered: list[str] = []  # the paths that git and its hooks were given
        self._left_out: dict[str, str] = {}
        self._unfiltered: dict[str, str] = {}  # HEAD's versions that the folder had byte for byte

    def has_hook_before_commit(self) -> bool:
        """Such hooks often rewrite files, or stash the whole folder while they run."""
        hook = self._git.line("rev-parse", "--git-path", "hooks/pre-commit")
        return os.path.exists(os.path.join(self.top, hook))

    def commit(
        self, session: str, family: Collection[str], message: str, only: Sequence[str], jobs: bool
    ) -> Commit:
        """One at a time: a commit made from an outdated HEAD would revert the other."""
        deadline = time.monotonic() + WAIT_LIMIT_S
        while (lock := locks.acquire(os.path.join(self._store.folder, "commit.lock"))) is None:
            if time.monotonic() > deadline:
                raise Conflict("Another `outlast commit` is still running here. Let it finish.")
            time.sleep(0.05)
        try:
            return self._commit(session, family, message, only, jobs)
        finally:
            lock.release()

    def _commit(
        self, session: str, family: Collection[str], message: str, only: Sequence[str], jobs: bool
    ) -> Commit:
        git = self._git
        refuse_if_under_way(git, BARS_A_COMMIT)
        concluded = self._conclude()
        head = git.resolve("HEAD")
        revisions = self._store.made_by(family)
        marks = self._store.note(f"commits:{session}") or []
        changed = review.by_path(revisions, only)
        names = [self._prefix + path for path in changed]
        in_head = staging.entries_in(git, head, names) if head and names else {}
        wanted: dict[str, str] = {}
        clashes = []
        standing = [mark for mark in marks[-50:] if head and git.is_ancestor(mark["commit"])]
        for path, own in self._eligible(changed, in_head).items():
            own = self._uncommitted(path, own, standing, jobs)
            if own:
                entry = in_head.get(self._prefix + path, NO_ENTRY)
                start = self._checked_out(path, entry, own[0].changes[0].before)
                version = self._replay(path, start, own)
                if version is None:
                    clashes.append(path)
                elif version != start:
                    wanted[path] = version
                    if start and blob_of(start) == entry[1]:
                        self._unfiltered[path] = start
        if clashes:
            raise Conflict(
                f"Nothing was committed: in {name_some(clashes)} the session's changes build on "
                "uncommitted work of others. Commit that first, or name the other files."
            )
        entries = self._store_in_git(wanted)
        entries = {name: new for name, new in entries.items() if new != in_head.get(name, NO_ENTRY)}
        if not entries:
            told = "The commit had been made, and git's index now agrees with it."
            return Commit(concluded, [], self._left_out, told if concluded else "")
        mark = {"through": revisions[-1].number, "only": only, "jobs": jobs}
        begun = {"session": session, "head": head, "names": list(entries), "standing": standing}
        with self._store.transaction():
            self._store.set_note(_COMMITTING, begun | {"mark": mark})
        self.offered = [printable(name.removeprefix(self._prefix)) for name in entries]
        try:
            output = staging.commit_alone(git, self._index, head, entries, message)
        finally:  # Ctrl-C in a post-commit hook comes after the commit
            commit = self._conclude()
        return Commit(commit or git.resolve("HEAD"), self.offered, self._left_out, output)

    def _eligible(
        self, files: dict[str, list[Revision]], in_head: dict[str, Entry]
    ) -> dict[str, list[Revision]]:
        nested = [folder for folder in self._store.repositories() if folder]
        new = [self._prefix + path for path in files if self._prefix + path not in in_head]
        asked = b"".join(b"./" + os.fsencode(n) + b"\0" for n in new if not self._in(n, nested))
        found = asked and self._git.attempt("check-ignore", "-z", "--stdin", input=asked).stdout
        ignored = {os.fsdecode(name).removeprefix("./") for name in found.split(b"\0")}
        for path, own in list(files.items()):
            joined = runs(review.changes_of(own))
            reason = review.uncovered_reason(version for run in joined for version in run[1:])
            if review.is_under(path, nested):
                reason = "in a nested repository"
            elif self._prefix + path in ignored:
                reason = "ignored by git"
            if reason and joined:
                self._left_out[printable(path)] = reason
            if reason:
                del files[path]
        return files

    def _in(self, name: str, folders: list[str]) -> bool:
        return review.is_under(name.removeprefix(self._prefix), folders)

    def _uncommitted(
        self, path: str, own: list[Revision], marks: list[dict[str, Any]], jobs: bool
    ) -> list[Revision]:
        for mark in marks:
            if not mark["only"] or review.is_under(path, mark["only"]):
                own = [
                    revision
                    for revision in own
                    if revision.number > mark["through"]
                    or (revision.author.kind == "job" and not mark["jobs"])
                ]
        if not jobs and any(revision.author.kind == "job" for revision in own):
            reason = "changed while a job or an added tool ran, perhaps by you; --jobs includes it"
            self._left_out[printable(path)] = reason
            return [revision for revision in own if revision.author.kind != "job"]
        return own

    def _checked_out(self, path: str, entry: Entry, found: str) -> str:
        """Git's entry after its filters, with the line endings of `found` where git allows."""
        mode, blob = entry
        if not blob or mode == "160000":
            return ABSENT
        for change in review.changes_of(self._store.history(path)):
            for known in filter(is_covered, change[1:]):
                if blob_of(known) == blob and git_mode(known) == mode:
                    return known
        git, at_path = self._git, f"--path={self._prefix}{path}"
        if mode == "120000":
            return self._contents.add(int(mode, 8), git.run("cat-file", "blob", blob))
        data = git.run("cat-file", "--filters", at_path, blob)
        model = self._contents.read(found) if is_covered(found) else data
        alike = text.with_line_ends_of(data, model)
        if alike != data and git.line("hash-object", "--stdin", at_path, input=alike) == blob:
            data = alike
        return self._contents.add(int(mode, 8), data)

    def _replay(self, path: str, start: str, own: list[Revision]) -> str | None:
        history, contents = self._store.history(path), self._contents
        # What came before the file first looked as it does in HEAD is committed already.
        first = next((r.number for r in history if same_content(r.changes[0].before, start)), None)
        if first is None and same_content(history[-1].changes[0].after, start):
            first = history[-1].number + 1
        if first is not None and any(map(_changes_mode, own)):
            first = min(first, next(filter(_changes_mode, own)).number)
        pending = runs(review.changes_of(r for r in own if r.number >= (first or 0)))
        # A change that has since been reverted is in nobody's working copy.
        now = history[-1].changes[0].after
        live = [run for run in pending if not self._is_gone(run, now)]
        version, overlaps = contents.replay(start, live)
        if overlaps:
            return None
        if version and start and not is_link(version) and not any(map(_changes_mode, own)):
            return contents.add(mode_of(start), contents.read(version))
        return version

    def _is_gone(self, run: Change, now: str) -> bool:
        merged, overlaps = self._contents.merge(run.before, now, run.after)
        return not overlaps and merged != now

    def _store_in_git(self, wanted: dict[str, str]) -> dict[str, Entry]:
        # Most are just as they stand in the folder, and one git process can take all of those.
        standing = [
            self._prefix + path
            for path, version in wanted.items()
            if version
            and not is_link(version)
            and printable(path) == path
            and blob_of(self._store.entry(path)[0]) == blob_of(version)
        ]
        names = b"".join(b"./" + os.fsencode(name) + b"\n" for name in standing)
        printed = self._git.attempt("hash-object", "-w", "--stdin-paths", input=names).stdout
        written = dict(zip(standing, printed.decode().split(), strict=False))
        entries = {}
        for path, version in wanted.items():
            name, data = self._prefix + path, self._contents.read(version)
            blob = written.get(name, "")
            with_lf = blob_id(data.replace(b"\r\n", b"\n"))
            if version and blob not in (blob_of(version), with_lf):
                how = "--no-filters" if is_link(version) else f"--path={name}"
                blob = self._git.line("hash-object", "-w", "--stdin", how, input=data)
            # Unlike hash-object, `git add` keeps the CRLFs of a file that was committed with some.
            in_head = self._unfiltered.get(path, ABSENT)
            if (
                version
                and blob_of(version) != blob == with_lf
                and b"\r\n" in self._contents.read(in_head)
            ):
                blob = self._git.line("hash-object", "-w", "--stdin", "--no-filters", input=data)
            entries[name] = (git_mode(version), blob) if version else NO_ENTRY
        return entries

    def _conclude(self) -> str:
        """What follows `git commit`, now or after a kill. Returns the commit, if it was made."""
        if not (begun := self._store.note(_COMMITTING)):
            return ""
        commit, _, parents = self._git.head_and_parents().partition(" ")
        made = staging.changes_in(self._git, commit) if commit and parents == begun["head"] else {}
        is_ours = not made.keys().isdisjoint(begun["names"])
        if is_ours:
            staging.follow(self._git, self._index, commit, made)
        with self._store.transaction():
            self._store.set_note(_COMMITTING, None)
            if is_ours and made.keys() >= set(begun["names"]):
                marks = [*begun["standing"], begun["mark"] | {"commit": commit}]
                self._store.set_note(f"commits:{begun['session']}", marks)
        return commit if is_ours else ""


def _changes_mode(revision: Revision) -> bool:
    _, before, after = revision.changes[0]
    return bool(before and after) and git_mode(before) != git_mode(after)
