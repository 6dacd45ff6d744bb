"""Starting a Python process whose standard input is a pipe that carries one message."""

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    import subprocess
    from collections.abc import Sequence
    from typing import Any


def start_with_capsule(
    python: str, module: str, args: Sequence[str], log: int, capsule: bytes, **options: Any
) -> subprocess.Popen[bytes]:
    import contextlib
    import subprocess

    argv = [python, "-P", "-m", module, *args]
    child = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=log, stderr=log, **options)
    assert child.stdin is not None
    # A child that died before reading is reported by poll().
    with contextlib.suppress(OSError), child.stdin as pipe:
        pipe.write(capsule)
    return child


def read_capsule() -> bytes:
    if not stat.S_ISFIFO(os.fstat(0).st_mode):
        return b""
    with open(0, "rb", closefd=False) as pipe:
        capsule = pipe.read()
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return capsule
