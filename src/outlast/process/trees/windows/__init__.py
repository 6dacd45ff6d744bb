# ruff: noqa: E402
"""A Job Object per command, in a wrapper that is a fresh process."""

import sys

assert sys.platform == "win32"

from outlast.process.trees.windows.nursery import WindowsNursery as WindowsNursery
from outlast.process.trees.windows.tree import WindowsTree as WindowsTree
