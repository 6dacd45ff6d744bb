"""Forgetting old history, on request. These functions block."""

import json
import os
import shutil
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from outlast.faults import fault_point
from outlast.workspace.store import Store
from outlast.workspace.versions import printable

_NEEDED = """
    SELECT substr(version, -40) AS id FROM (
        SELECT version FROM entries UNION SELECT before FROM changes UNION SELECT after FROM changes
    ) WHERE version GLOB '[0-9]*'
"""


class Pruned(Struct):
    workspace: str
    size_bytes: int
    revisions: int  # those that go
    gone: bool  # the folder no longer exists, so its whole store goes
    freed_bytes: int = 0


def prune(store: Store, before: float, busy: Collection[str], apply: bool) -> Pruned:
    """Drop the revisions older than a time, up to the first one of a busy session."""
    root, head = store.note("root") or "", store.head()[0]
    ((first_kept,),) = store.query(
        "SELECT min(number) FROM revisions"
        " WHERE time >= ? OR session IN (SELECT value FROM json_each(?))",
        before,
        json.dumps(list(busy)),
    )
    gone = first_kept is None and bool(root) and not os.path.isdir(root)
    first_kept = first_kept or head + 1
    sql = "SELECT count(DISTINCT revision) FROM changes WHERE revision < ?"
    report = Pruned(printable(root), _size(store.folder), store.query(sql, first_kept)[0][0], gone)
    if not apply or not head:
        return report
    fault_point("workspace.prune.before")
    if gone:
        store.close()
        # Renamed first, so that a crash cannot leave a database without its packs.
        os.rename(store.folder, doomed := f"{store.folder}-{os.urandom(4).hex()}")
        _remove(doomed)
    else:
        _forget(store, first_kept)
    fault_point("workspace.prune.after")
    report.freed_bytes = max(report.size_bytes - _size(store.folder), 0)
    return report


def _forget(store: Store, first_kept: int) -> None:
    orphaned = any(status.st_nlink == 1 for status in _statuses(store.packs.folder))
    with store.transaction():
        store.query("DELETE FROM changes WHERE revision < ?", first_kept)
        # The revision before the first kept one still names the tree that history starts from.
        store.query("DELETE FROM revisions WHERE number < ?", first_kept - 1)
        store.query(f"DELETE FROM blobs WHERE id NOT IN ({_NEEDED})")
        if orphaned:  # git has let go of a borrowed pack: keep only what is needed from it
            for (blob,) in store.query(f"{_NEEDED} EXCEPT SELECT id FROM blobs"):
                store.put(blob, store.packs.read(blob))
    if orphaned:
        store.packs.close()
        _remove(store.packs.folder)
    store.query("VACUUM")
    store.query("PRAGMA wal_checkpoint(TRUNCATE)")


def _remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for top, _, names in os.walk(folder):  # packs are read-only, and Windows deletes no such file
        for name in names:
            with suppress(OSError):
                os.chmod(os.path.join(top, name), 0o644)
    shutil.rmtree(folder, ignore_errors=True)


def _statuses(folder: str) -> list[os.stat_result]:
    return [os.stat(os.path.join(top, name)) for top, _, names in os.walk(folder) for name in names]


def _size(folder: str) -> int:
    """A pack that is shared with the user's repository costs nothing."""
    return sum(status.st_size for status in _statuses(folder) if status.st_nlink == 1)
