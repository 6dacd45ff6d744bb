"""Which installation of Outlast this is, so that a keeper can tell that it has been superseded."""

import os
import sys

from outlast import __version__


def current_build() -> str:
    # Installing rewrites the files, also when the version's number stays the same.
    return f"{__version__} {sys.prefix} {os.stat(__file__).st_mtime_ns}"
