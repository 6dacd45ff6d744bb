"""Which installation of Outlast this is, so that a keeper can tell that it has been superseded."""

import os
import sys

from outlast import __version__


def current_build() -> str:
    # Installing or editing changes the files, also when the version's number stays the same.
    here = os.path.dirname(__file__)
    folders = [here, *(os.path.join(here, name) for name in ("keeper", "screen", "trees"))]
    changed = max(
        entry.stat().st_mtime_ns
        for folder in folders
        for entry in os.scandir(folder)
        if entry.name.endswith(".py")
    )
    return f"{__version__} {sys.prefix} {changed}"
