"""inotify queues an event before the call that caused it returns, so one read tells all."""

import ctypes
import errno
import os
import struct
import sys

from outlast.system import disk
from outlast.workspace.versions import join

assert sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)
_EVENT = struct.Struct("iIII")  # watch, mask, cookie, length of the name

# From inotify(7). A write through mmap shows only as CLOSE_WRITE.
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _MOVE_SELF = 0x100, 0x200, 0x800
_UNMOUNT, _OVERFLOW, _IGNORED = 0x2000, 0x4000, 0x8000
_ONLYDIR, _DONT_FOLLOW, _EXCL_UNLINK = 0x1000000, 0x2000000, 0x4000000
_MASK = (
    (_MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _MOVE_SELF)
    | _ONLYDIR
    | _DONT_FOLLOW
    | _EXCL_UNLINK
)
_READS_PER_DRAIN = 64  # a process that never stops writing must not keep us here


class Watcher:
    """On a network share, or past one of the kernel's limits, it asks for scans instead."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: dict[int, str] = {}
        self._descriptor = -1
        if not disk.is_network_share(root):
            self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folder: str) -> None:
        if self._descriptor < 0:
            return
        path = os.fsencode(os.path.join(self._root, folder))
        number = _libc.inotify_add_watch(self._descriptor, path, _MASK)
        if number >= 0:
            self._folders[number] = folder  # a folder that moved keeps its number
        elif ctypes.get_errno() not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
            self.close()

    def drain(self) -> set[str] | None:
        if self._descriptor < 0:
            return None
        paths: set[str] = set()
        complete = True
        for _ in range(_READS_PER_DRAIN):
            try:
                events = os.read(self._descriptor, 65536)
            except BlockingIOError:
                return paths if complete else None
            complete &= self._collect(events, paths)
        return None

    def _collect(self, events: bytes, paths: set[str]) -> bool:
        complete, offset = True, 0
        while offset < len(events):
            number, mask, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            folder = self._folders.get(number)
            if mask & (_OVERFLOW | _UNMOUNT) or (folder == "" and not length):
                complete = False
            elif mask & _IGNORED:
                self._folders.pop(number, None)
            elif folder is not None and length:
                name = events[offset - length : offset].rstrip(b"\0")
                paths.add(join(folder, os.fsdecode(name)))
        return complete

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
        self._folders.clear()
