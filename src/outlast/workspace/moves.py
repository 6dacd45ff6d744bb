"""Finding the new files that are ignored ones under another name, so that undo can move them back.

An inode alone proves nothing, since a new file often gets that of one just deleted.
"""

import functools
import os
from collections.abc import Iterable, Mapping

from outlast.workspace.versions import lineage

_TICK_NS = 20_000_000  # by which a file's clock may lag


def origins(
    root: str, new_paths: Iterable[str], vacated: Mapping[str, str], looked_ns: int
) -> dict[str, str]:
    """Each moved file's old path. `vacated` has the ignored paths that lost their inode, by it.

    At `looked_ns` none of the new paths existed, so older bytes were somewhere else then.
    """

    @functools.cache
    def status(path: str) -> os.stat_result | None:
        try:
            return os.lstat(os.path.join(root, path))
        except OSError:
            return None

    found = {}
    for path in new_paths:
        if (own := status(path)) and own.st_mtime_ns < looked_ns - _TICK_NS:
            for name in lineage(path):
                if (moved := status(name)) and (old := vacated.get(str(moved.st_ino))):
                    found[path] = old + path[len(name) :]
    return found
