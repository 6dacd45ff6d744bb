"""The accepted tree of one folder: recording what changed in it, and publishing changes to it.

These methods block. `Workspace` runs them in a thread, one at a time.
"""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from outlast.errors import DiskTrouble, StorageError, ToolError
from outlast.system.beneath import open_folder
from outlast.workspace import files
from outlast.workspace.contents import Contents
from outlast.workspace.ignore import IgnoreRules
from outlast.workspace.store import FOLDER, NO_TREE, Store
from outlast.workspace.survey import Survey, room_bytes
from outlast.workspace.versions import (
    ABSENT,
    USER,
    Author,
    Change,
    Revision,
    blob_of,
    is_covered,
    join,
    lineage,
    same_content,
    split,
)
from outlast.workspace.watch import Watcher

OVERTAKEN = "another program changed it meanwhile, and that version stands"
_PUBLISHING = "publishing"
_RULE_NAMES = (".gitignore", ".git")


class AcceptedTree:
    def __init__(self, root: str, store: Store) -> None:
        self.root, self.store = root, store
        self.rules = IgnoreRules(root)
        self.secrets: Sequence[bytes] = ()
        self.id = store.head()[1]
        self.repositories = store.repositories()
        self.sessions = store.sessions()  # all that have changed anything
        self.unannounced: list[Revision] = []
        self.is_publishing = True  # a crash or a full disk may have cut `publish_all` short
        self._watcher = Watcher(root)
        self._looked_ns = 0  # when the tree last matched the folder
        self._touched: set[str] | None = None  # None: anything may have changed

    @property
    def is_imported(self) -> bool:
        return self.id != NO_TREE

    def close(self) -> None:
        self._watcher.close()
        self.store.close()

    def contents(self) -> Contents:
        return Contents(self.store.read, self.secrets)

    def has_news(self) -> bool:
        """Does not block."""
        now_ns, drained = time.time_ns(), self._watcher.drain()
        if drained is None:
            self._touched = None
        elif self._touched is not None:
            self._touched |= drained
        if self._touched == set():
            self._looked_ns = now_ns
        return self._touched != set()

    def record(self, author: Author) -> None:
        """Accept whatever has changed, as this author's."""
        if self.has_news():
            began_ns, paths, self._touched = time.time_ns(), self._touched, None
            if paths is None or any(split(path)[1] in _RULE_NAMES for path in paths):
                paths, self.rules = None, IgnoreRules(self.root)
            self._survey(author, paths, follow_hard_links=True)
            self._touched, self._looked_ns = set(), began_ns

    def cover(self, paths: Iterable[str], author: Author) -> None:
        """Bring files that are about to change into the tree, ignored or not, room or none."""
        is_full = room_bytes(self.store) <= 0
        missing = [
            path
            for path in paths
            if is_full
            or (version := self.store.entry(path)[0]).startswith("quota:")
            or (not is_covered(version) and self.rules.is_ignored(path, False))
        ]
        if not missing:
            return
        with self.store.transaction(durable=False):
            for path in missing:
                if (version := self.store.entry(path)[0]).startswith("quota:"):
                    self.store.set_entry(path, version)  # without its stamp, it is read again
                for name in lineage(path):
                    self.store.pin(name)
        self._survey(author, set(map(self._scope, missing)))

    def keep(self, contents: Contents, versions: Iterable[str]) -> None:
        """Store proposed versions. Recording a change makes them durable along with it."""
        with self.store.transaction(durable=False):
            for version in versions:
                if is_covered(version) and version in contents.added:
                    self.store.put(blob_of(version), contents.added[version])

    def publish(
        self,
        author: Author,
        changes: Sequence[Change],
        contents: Contents,
        links: Mapping[str, str] | None = None,
    ) -> dict[str, str]:
        """Make and record the changes in order, up to one that fails. Safe to repeat.

        `links` maps a path to an earlier one that it is a hard link of. Returns why it failed.
        """
        done, failures = [], {}
        for change in changes:
            if reason := self._publish_one(change, contents, (links or {}).get(change.path)):
                failures[change.path] = reason
                break
            done.append(change.path)
        self.record_paths(author, done)
        return failures

    def publish_all(
        self, author: Author, changes: Sequence[Change], contents: Contents
    ) -> dict[str, str]:
        """Changes that no call's intent names: after a crash, `finish_publishing` goes on."""
        self.keep(contents, (change.after for change in changes))
        self.is_publishing = True
        with self.store.transaction():
            self.store.set_note(_PUBLISHING, [author, changes])
        return self.finish_publishing()

    def finish_publishing(self) -> dict[str, str]:
        if not (note := self.store.note(_PUBLISHING)):
            self.is_publishing = False
            return {}
        changes, contents, failures = [Change(*row) for row in note[1]], self.contents(), {}
        written = {change.path for change in changes if change.after != ABSENT}
        holding = {name for path in written for name in lineage(path)[:-1]}

        def is_wanted(folder: str) -> bool:
            is_users = self.store.is_pinned(f"{folder}/") and written.isdisjoint(lineage(folder))
            return is_users or folder in holding

        # Deletions go first: a file may be about to take the place of a folder.
        for change in sorted(changes, key=lambda change: change.after != ABSENT):
            if reason := self._publish_one(change, contents):
                failures[change.path] = reason
            elif change.after == ABSENT:
                files.remove_emptied_folders(self.root, change.path, is_wanted)
        author, done = Author(*note[0]), [c.path for c in changes if c.path not in failures]
        names = {name for path in done for name in lineage(path)}
        if len(set(map(str.casefold, names))) < len(names):
            self._survey(author, None)  # only a listing says which spelling a name now has
        else:
            self.record_paths(author, done)
        with self.store.transaction(durable=False):
            self.store.set_note(_PUBLISHING, None)
        self.is_publishing = False
        return failures

    def hard_links(self, path: str) -> list[str]:
        """The file's other names in the tree."""
        with suppress(OSError):
            status = os.lstat(os.path.join(self.root, path))
            if status.st_nlink > 1:
                self.record(USER)  # one of the names may be new
                return [
                    other
                    for other in self.store.paths("stamp LIKE ?", f"{status.st_ino}/%")
                    if other != path
                    and os.path.samestat(status, os.lstat(os.path.join(self.root, other)))
                ]
        return []

    def _publish_one(self, change: Change, contents: Contents, link: str | None = None) -> str:
        path, before, after = change
        found, _ = files.look_at(self.root, path, self.secrets)
        if found == after or (same_content(found, after) and not same_content(before, after)):
            files.make_durable(self.root, path)
            return ""
        if not same_content(found, before):
            with suppress(OSError), open_folder(self.root, split(path)[0]) as folder:
                files.discard_temporary(folder)
            return OVERTAKEN
        try:
            if link:
                files.relink(self.root, path, link)
            else:
                files.publish(self.root, path, after, contents.read(after))
        except OSError as error:
            made = same_content(files.look_at(self.root, path, self.secrets)[0], after)
            if not made or same_content(before, after):
                return error.strerror or str(error)
            files.make_durable(self.root, path)
        except DiskTrouble:
            raise
        except StorageError as error:  # damaged, or not yet durable when the power went
            return str(error).removesuffix(".")
        return ""

    def record_paths(self, author: Author, paths: list[str]) -> None:
        """Only these paths: what else has changed meanwhile is somebody else's."""
        scopes = set(map(self._scope, paths))
        self.has_news()
        self._survey(author, scopes)
        if any(split(path)[1] in _RULE_NAMES for path in paths):
            self._touched = None
        elif self._touched:
            self._touched -= scopes | {join(split(path)[0], files.TEMPORARY_NAME) for path in paths}

    def accept_path(self, path: str, version: str) -> None:
        """Before a file tool's change: how the file and its folders now differ is the user's."""
        if version != self.store.entry(path)[0] or self._scope(path) != path:
            self.record_paths(USER, [path])

    def _scope(self, path: str) -> str:
        """The topmost folder above the path that has come or gone; otherwise the path."""
        for name in lineage(path):
            if self.store.entry(name)[0] != FOLDER:
                return name
            if not os.path.isdir(os.path.join(self.root, name)):
                return name
        return path

    def _survey(
        self, author: Author, paths: set[str] | None, follow_hard_links: bool = False
    ) -> None:
        try:
            with self.store.transaction():
                survey = Survey(
                    self.root, self.store, self.rules, self.secrets, self._watcher.watch
                )
                if paths is not None:
                    survey.some(paths)
                # A write through one hard link raises no event for the others.
                if paths is None or (follow_hard_links and survey.met_hard_link):
                    survey.everything()
                revisions = survey.finish(author, self._looked_ns)
        except OSError as error:
            raise ToolError(f"Cannot read the workspace {self.root}: {error.strerror}.") from error
        self.unannounced += revisions
        self.sessions.update(revision.author.session for revision in revisions)
        self.id = revisions[-1].tree if revisions else self.id
        if survey.repositories_changed:
            self.repositories = self.store.repositories()
