"""`flock`, which belongs to the open file: closing some other descriptor does not drop it."""

import os
import sys

from outlast.system.locks.turns import FileLocks

assert sys.platform != "win32"


def _try_lock(descriptor: int, exclusive: bool) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


# Closing, unlike LOCK_UN, leaves the parent's lock alone when a forked child does it.
_locks = FileLocks(_try_lock, os.close)
acquire = _locks.acquire
probe = _locks.probe
