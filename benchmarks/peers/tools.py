"""The two tools that each framework is given, and its arguments: STATE_FOLDER TASK..."""

import subprocess
import sys
from pathlib import Path

STATE, *TASKS = sys.argv[1:]
MOST_STEPS = 10_000


def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text(encoding="utf-8")


def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout
