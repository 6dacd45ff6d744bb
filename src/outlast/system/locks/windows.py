"""`LockFileEx` on byte 0, length 1. Unlike `msvcrt.locking`, it can lock shared, for a probe."""

import msvcrt
import os
import sys
from ctypes import byref

from outlast.system.locks.turns import FileLocks
from outlast.system.win32 import api
from outlast.system.win32.structures import OVERLAPPED

assert sys.platform == "win32"

_LOCKFILE_FAIL_IMMEDIATELY = 1
_LOCKFILE_EXCLUSIVE_LOCK = 2


def _try_lock(descriptor: int, exclusive: bool) -> bool:
    flags = _LOCKFILE_FAIL_IMMEDIATELY | (_LOCKFILE_EXCLUSIVE_LOCK if exclusive else 0)
    try:
        api.LockFileEx(msvcrt.get_osfhandle(descriptor), flags, 0, 1, 0, byref(OVERLAPPED()))
    except OSError as error:
        if error.winerror != api.ERROR_LOCK_VIOLATION:
            raise
        return False
    return True


def _unlock_and_close(descriptor: int) -> None:
    try:
        # Closing alone lets the system take its time.
        api.UnlockFile(msvcrt.get_osfhandle(descriptor), 0, 0, 1, 0)
    finally:
        os.close(descriptor)


_locks = FileLocks(_try_lock, _unlock_and_close)
acquire = _locks.acquire
probe = _locks.probe
