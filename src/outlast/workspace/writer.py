"""From what a file tool asks for to the changes that will be published. These methods block."""

import os
import stat
from collections.abc import Callable, Mapping

from outlast.errors import StorageError, ToolError
from outlast.workspace import editing, files, patches, rule, text
from outlast.workspace.contents import Contents
from outlast.workspace.file_tool import Plan
from outlast.workspace.store import RECENT
from outlast.workspace.tree import AcceptedTree
from outlast.workspace.versions import (
    ABSENT,
    FILE_LIMIT_BYTES,
    USER,
    Author,
    Change,
    blob_of,
    is_link,
    is_restorable,
    mode_of,
    same_content,
    why_uncovered,
)

_UMASK = os.umask(0o022)
os.umask(_UMASK)
_NEW_FILE_MODE = stat.S_IFREG | 0o666 & ~_UMASK


class WriteConflict(ToolError):
    def __init__(self, path: str, what: str) -> None:
        super().__init__(f"Conflict: {path} was {what}")
        self.path = path


class Writer:
    def __init__(
        self,
        tree: AcceptedTree,
        session: str,
        seen: Mapping[str, str],
        recently_read: Mapping[str, bytes],
        describe: Callable[[Author], str],
    ) -> None:
        self._tree, self._session, self._seen = tree, session, seen
        self._recently_read, self._describe = recently_read, describe
        self.contents: Contents = tree.contents()

    def write(self, path: str, content: str) -> Plan:
        current = self._current(path)
        verdict = self._judge(path, current)
        if not is_restorable(current):
            raise ToolError(f"{path} holds a key, which you cannot see. Change it with `edit`.")
        data = self.contents.read(current)
        mine = self._propose(current, text.rewrite(data, content))
        if verdict == "merge":
            merged = self._merge(path, current, mine)
            note = f"Wrote {path}, merged with a change by {self._who(path)}, which was kept:\n"
            note += patches.readable(self.contents, Change(path, mine, merged), 4000)
            # It still knows only its own text, so its next write must be merged as well.
            return self._plan(path, current, merged, note if merged != mine else "", mine)
        return self._plan(path, current, mine, "" if current else f"Created {path}.", mine)

    def edit(self, path: str, old: str, new: str, everywhere: bool) -> Plan:
        """Matching text is proof enough of having seen it, so an edit needs no earlier read."""
        current, seen = self._current(path), self._seen_version(path)
        if current == ABSENT:
            gone = f" It was deleted by {self._who(path)}." if seen else ""
            raise ToolError(f"{path} does not exist.{gone} Create it with `write`.")
        stale = self._decide(path, current) != "publish"
        known = self._edit_seen(path, old, new, everywhere) if stale and seen else None
        try:
            data, count = editing.replace(self.contents.read(current), old, new, everywhere)
        except ToolError as error:
            if known is None:
                raise ToolError(f"{path} was not changed. {error}") from None
            # The place was clear in the version that it read: merging finds it, or the conflict.
            after, count = self._merge(path, current, known), 1
        else:
            after = self._propose(current, data)
        note = f"Edited {path}{f' in {count} places' if count > 1 else ''}."
        if stale and seen:
            note += f" Since you read it, it was also changed by {self._who(path)}."
        return self._plan(path, current, after, note, (known or seen) if stale else after)

    def delete(self, path: str) -> Plan:
        current = self._existing(path)
        if not is_link(current):
            self._require_known(path, current)
        return Plan([Change(path, current, ABSENT)], f"Deleted {path}.", {path: ABSENT})

    def rename(self, source: str, path: str) -> Plan:
        """The new name comes first, so that no crash leaves the file with neither."""
        if source == path:
            raise ToolError(f"Both names are the file {path}. To change only case, use `shell`.")
        moving, replaced = self._existing(source), self._current(path)
        if replaced != ABSENT:
            self._require_known(path, self._existing(path))
        changes = [Change(path, replaced, moving), Change(source, moving, ABSENT)]
        seen = {path: self._seen_version(source), source: ABSENT}
        return Plan(changes, f"Renamed {source} to {path}.", seen)

    def _current(self, path: str) -> str:
        self._tree.cover([path], USER)
        version, data = files.look_at(self._tree.root, path, self._tree.secrets)
        if data is None:
            raise ToolError(f"Cannot change {path}: it is {why_uncovered(version)}. Use `shell`.")
        self.contents.added[version] = data
        self._tree.accept_path(path, version)
        return version

    def _existing(self, path: str) -> str:
        current = self._current(path)
        if current == ABSENT:
            raise ToolError(f"{path} does not exist. Check the name with `search` or `read`.")
        if not is_restorable(current):
            raise ToolError(f"{path} holds a key, so no copy of it is kept. Use `shell`.")
        return current

    def _seen_version(self, path: str) -> str:
        if path in self._seen:
            return self._seen[path]
        return next(filter(None, map(self._seen.get, self._tree.hard_links(path))), ABSENT)

    def _decide(self, path: str, current: str) -> rule.Verdict:
        seen = self._seen_version(path)
        history = [] if seen == current else self._tree.store.history(path, RECENT)
        return rule.decide(seen, current, history, self._session)

    def _judge(self, path: str, current: str) -> rule.Verdict:
        verdict = self._decide(path, current)
        if verdict == "unread" and self.contents.read(current):
            raise ToolError(f"{path} exists, and you have not read it. `read` it first.")
        if verdict == "deleted":
            raise WriteConflict(
                path,
                f"deleted or renamed by {self._who(path)} after you read it. "
                "If it should exist, `read` it to confirm that it is gone, then write it again.",
            )
        return verdict

    def _require_known(self, path: str, current: str) -> None:
        if self._judge(path, current) == "merge":
            raise self._conflict(path, current)

    def _base(self, path: str) -> str | None:
        """The version that the session saw, if its bytes can still be had."""
        seen = self._seen_version(path)
        try:
            data = self._recently_read.get(blob_of(seen))
            return self.contents.add(
                mode_of(seen), self.contents.read(seen) if data is None else data
            )
        except StorageError:
            return None

    def _edit_seen(self, path: str, old: str, new: str, everywhere: bool) -> str | None:
        if (base := self._base(path)) is None:
            return None
        try:
            data, _ = editing.replace(self.contents.read(base), old, new, everywhere)
        except ToolError:
            return None
        return self._propose(base, data)

    def _merge(self, path: str, current: str, mine: str) -> str:
        if same_content(current, mine):
            return current
        if (base := self._base(path)) is not None:
            merged, overlaps = self.contents.merge(base, current, mine)
            if not overlaps:
                return merged
        raise self._conflict(path, current)

    def _conflict(self, path: str, current: str) -> ToolError:
        base = self._base(path)
        shown = patches.readable(self.contents, Change(path, base, current), 8000) if base else ""
        return WriteConflict(
            path,
            f"changed by {self._who(path)} after you read it, where you are "
            f"changing it too. It stays as they left it.\n{shown}"
            "`read` the whole file again, then make your change on top of theirs.",
        )

    def _who(self, path: str) -> str:
        history = self._tree.store.history(path, RECENT)
        since = rule.changes_since(self._seen_version(path), history) or history
        others = [r.author for r in since if not rule.is_own(r.author, (self._session,))]
        return " and ".join(dict.fromkeys(map(self._describe, others[-4:]))) or "the user"

    def _propose(self, current: str, data: bytes) -> str:
        if len(data) > FILE_LIMIT_BYTES:
            raise ToolError(editing.TOO_LARGE)
        return self.contents.add(mode_of(current) if current else _NEW_FILE_MODE, data)

    def _plan(self, path: str, current: str, after: str, note: str, seen: str) -> Plan:
        if after == current:
            return Plan([], f"{path} already has that content.", {path: seen})
        if current and not mode_of(current) & stat.S_IWUSR:
            raise ToolError(f"{path} is read-only. If it should change, make it writable first.")
        names = [path, *self._tree.hard_links(path)]
        self._tree.keep(self.contents, (after, seen))
        return Plan(
            [Change(name, current, after) for name in names],
            note or f"Wrote {path}.",
            dict.fromkeys(names, seen),
            dict.fromkeys(names[1:], path) or None,
        )
