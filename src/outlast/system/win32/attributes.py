# ruff: noqa: E402
"""What a file has besides its bytes, for the new file that takes its place."""

import contextlib
import os
import shutil
import stat
import sys
from ctypes import byref, create_string_buffer
from ctypes.wintypes import DWORD

assert sys.platform == "win32"

from outlast.system.win32 import api
from outlast.system.win32.handles import open_file
from outlast.system.win32.structures import WIN32_FIND_STREAM_DATA

_DELETE = 0x10000
_SHARE_ALL = api.FILE_SHARE_READ | api.FILE_SHARE_WRITE | api.FILE_SHARE_DELETE
_DACL_SECURITY_INFORMATION = 4
_LARGEST_DESCRIPTOR_BYTES = 65536
_KEPT_FLAGS = stat.FILE_ATTRIBUTE_HIDDEN | stat.FILE_ATTRIBUTE_SYSTEM


def copy(source: str, target: str) -> None:
    """ReplaceFileW would do this, but a kill in the middle of it leaves the name without a file."""
    _require_replaceable(source)
    for step in (_copy_streams, _copy_flags, _copy_access_list):
        with contextlib.suppress(OSError):  # FAT has neither streams nor access lists
            step(source, target)


def _require_replaceable(path: str) -> None:
    """Or its access list would make the new file one that can be neither renamed nor deleted."""
    try:
        open_file(path, _DELETE, _SHARE_ALL, api.OPEN_EXISTING).close()
    except PermissionError as error:
        if error.winerror != api.ERROR_SHARING_VIOLATION:
            raise


def _copy_streams(source: str, target: str) -> None:
    found = WIN32_FIND_STREAM_DATA()  # the first is the file's own bytes
    search = api.FindFirstStreamW(source, 0, byref(found), 0)
    try:
        while api.FindNextStreamW(search, byref(found)):
            name = found.cStreamName
            with open(source + name, "rb") as old, open(target + name, "wb") as new:
                shutil.copyfileobj(old, new)
    finally:
        api.FindClose(search)


def _copy_flags(source: str, target: str) -> None:
    if flags := os.stat(source).st_file_attributes & _KEPT_FLAGS:
        api.SetFileAttributesW(target, os.stat(target).st_file_attributes | flags)


def _copy_access_list(source: str, target: str) -> None:
    if (wanted := _access_list(source)) != _access_list(target):  # most just have their folder's
        api.SetFileSecurityW(target, _DACL_SECURITY_INFORMATION, wanted)


def _access_list(path: str) -> bytes:
    descriptor = create_string_buffer(_LARGEST_DESCRIPTOR_BYTES)
    api.GetFileSecurityW(
        path, _DACL_SECURITY_INFORMATION, descriptor, len(descriptor), byref(DWORD())
    )
    return descriptor.raw
