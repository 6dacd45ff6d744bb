"""A command's standard streams, made to behave alike everywhere."""

import os
import sys

from outlast.system import unsupported

if sys.platform == "win32":
    from outlast.system.stdio import windows as _adapter
elif sys.platform == "linux" or sys.platform == "darwin":
    from outlast.system.stdio import posix as _adapter
else:
    raise unsupported("standard streams")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

    from outlast.system.stdio.contract import Stdio

    _conforms: Stdio = _adapter


def prepare() -> None:
    """As in the contract. A stream that was closed from the start becomes the null device."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nowhere = os.open(os.devnull, os.O_RDWR)
            setattr(sys, name, os.fdopen(nowhere, mode, encoding="utf-8", closefd=False))
    _adapter.prepare()


def discard(stream: TextIO) -> None:
    """Send what it still holds, and all that follows, nowhere."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)
