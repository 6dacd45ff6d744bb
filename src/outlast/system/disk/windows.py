# ruff: noqa: E402

import errno
import os
import stat
import sys
import time

assert sys.platform == "win32"

from outlast.system.disk.files import AnyPath
from outlast.system.disk.windows_names import extend, shorten
from outlast.system.disk.windows_names import refuse_name as refuse_name
from outlast.system.win32 import api, security
from outlast.system.win32.handles import open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MOVEFILE_REPLACE_EXISTING = 1
_MOVEFILE_WRITE_THROUGH = 8
_READ_CONTROL = 0x20000
_FILE_FLAG_BACKUP_SEMANTICS = 0x02000000
_PROTECTED_DACL_SECURITY_INFORMATION = 0x80000004
_DRIVE_REMOTE = 4
# SYSTEM, Administrators, and Everyone, who owns all files on a volume without access control.
_NOT_ANOTHER_USER = {"S-1-5-18", "S-1-5-32-544", "S-1-1-0"}
_HELD_PATIENCE_S = 3.0


def any_length(path: AnyPath) -> str:
    return extend(os.path.abspath(path))


def canonical(path: AnyPath) -> str:
    return shorten(os.path.realpath(any_length(path)))


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(path: AnyPath) -> None:
    """Windows has no call for it. NTFS journals names, and `replace` writes through."""
    os.stat(any_length(path))


def replace(source: AnyPath, target: AnyPath) -> None:
    flags = _MOVEFILE_REPLACE_EXISTING | _MOVEFILE_WRITE_THROUGH
    _change_name(target, lambda path: api.MoveFileExW(any_length(source), path, flags))


def remove(path: AnyPath) -> None:
    _change_name(path, os.remove)


def _change_name(target: AnyPath, change: Callable[[str], object]) -> None:
    """Replace or remove a file as POSIX would: though it is read-only, or open for a moment."""
    path = any_length(target)
    read_only = os.path.exists(path) and not os.access(path, os.W_OK)
    if read_only:
        os.chmod(path, stat.S_IWRITE)
    deadline = time.monotonic() + _HELD_PATIENCE_S
    pause_s = 0.002
    while True:
        try:
            change(path)
            return
        except OSError as error:
            held = error.winerror in (api.ERROR_ACCESS_DENIED, api.ERROR_SHARING_VIOLATION)
            held = held and not os.path.isdir(path)
            if not held or time.monotonic() > deadline:
                if read_only:
                    os.chmod(path, stat.S_IREAD)
                if held:
                    error.strerror = "Another program holds it open, or its permissions forbid this"
                error.filename = shorten(path)
                raise
        time.sleep(pause_s)
        pause_s = min(pause_s * 2, 0.1)


def make_private_folder(path: AnyPath) -> None:
    folder = any_length(path)
    os.makedirs(folder, exist_ok=True)
    user = security.user()
    with open_file(
        folder, _READ_CONTROL, 0, api.OPEN_EXISTING, _FILE_FLAG_BACKUP_SEMANTICS
    ) as handle:
        if security.owner_of(handle) not in {user, security.default_owner(), *_NOT_ANOTHER_USER}:
            raise PermissionError(errno.EACCES, "It belongs to another user", os.fspath(path))
    # Files made in it from now on inherit this.
    with security.Descriptor(f"D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)") as attributes:
        api.SetFileSecurityW(
            folder, _PROTECTED_DACL_SECURITY_INFORMATION, attributes.lpSecurityDescriptor
        )


def is_network_share(path: AnyPath) -> bool:
    drive = os.path.splitdrive(canonical(path))[0]
    if drive.startswith("\\\\") and not drive.startswith("\\\\?\\"):
        return True
    return api.GetDriveTypeW(drive + "\\") == _DRIVE_REMOTE
