"""What Outlast needs of the operating system, one package per capability.

Each has its Protocol in `contract.py`, one adapter per platform, and a selector in `__init__.py`.
They are on every command's start-up path, so only type checkers and tests import the contracts.
"""

import sys


def unsupported(capability: str) -> ImportError:
    return ImportError(
        f"Outlast has no {capability} for the platform {sys.platform!r}. "
        "It runs on Linux, macOS and Windows."
    )
