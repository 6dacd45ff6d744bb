"""Where ripgrep is."""

import functools
import os
import shutil
import sysconfig

from outlast.errors import ToolError


@functools.cache
def find_ripgrep() -> str:
    """The one installed with Outlast, whose folder need not be on PATH."""
    user_scheme = sysconfig.get_preferred_scheme("user")
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", user_scheme)]
    candidates = [os.path.join(folder, name) for folder in folders for name in ("rg", "rg.exe")]
    if found := next(filter(os.path.isfile, candidates), None) or shutil.which("rg"):
        return found
    raise ToolError("ripgrep is missing from Outlast's install. Search with `shell` instead.")
