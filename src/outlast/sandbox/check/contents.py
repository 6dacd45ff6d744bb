"""What a snapshot holds: the accepted tree, and what the tree leaves out, from the live folder."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import time
from typing import TYPE_CHECKING

from outlast.sandbox.places import remove_tree
from outlast.workspace import versions
from outlast.workspace.survey import stamp_of

if TYPE_CHECKING:
    from outlast.workspace.store import Store

FOLDER, LIVE_FOLDER, LIVE_FILE, _COPY = "folder", "live folder", "live file", "copy"
# A mounted folder cannot be deleted, as builds like to do, so the small ones are copied.
_COPIED_ENTRIES, _COPIED_BYTES = 1000, 32 << 20

# By relative path: a version or one of the words above, and the time to give it. Times follow the
# live files, so that build tools find their ignored outputs as fresh or as stale as they are.
Contents = dict[str, tuple[str, int]]


def list_contents(store: Store, root: str, tree: str) -> Contents:
    files, now_ns = store.list_tree(tree), time.time_ns()
    contents: Contents = dict.fromkeys(
        store.folders() if tree == store.head()[1] else (), (FOLDER, 0)
    )
    entries = functools.cache(store.entries)
    for path, version in files.items():
        status = _status(f"{root}/{path}")
        if versions.is_covered(version):
            folder, name = versions.split(path)
            if status and (
                entries(folder).get(name) == (version, stamp_of(status))
                or _holds(f"{root}/{path}", status, version)
            ):
                contents[path] = (version, status.st_mtime_ns)
            else:  # what was built from the live file is stale for this one
                contents[path] = (version, now_ns)
        elif status and stat.S_ISREG(status.st_mode):
            contents[path] = (LIVE_FILE, 0)
    _add_folders(contents)
    repositories = [versions.join(folder, ".git") for folder in store.repositories()]
    for path in (*repositories, *store.ignored()):
        if path not in contents and _fits(path, contents):
            contents |= _from_live(root, path)
    _add_folders(contents)
    return contents


def update(
    folder: str, old: Contents, new: Contents, store: Store, root: str, keys: list[bytes]
) -> list[str]:
    """Makes the folder, which holds `old`, hold `new`. Returns the files that hold a key."""
    withheld = []
    for path in sorted(old, reverse=True):
        if path not in new or new[path][0] != old[path][0]:
            if old[path][0] in (FOLDER, LIVE_FOLDER):
                remove_tree(f"{folder}/{path}")
            else:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{folder}/{path}")
    for path in sorted(path for path, entry in new.items() if old.get(path) != entry):
        (kind, time_ns), target = new[path], f"{folder}/{path}"
        if path not in old or old[path][0] != kind:
            if kind in (FOLDER, LIVE_FOLDER):
                os.mkdir(target)
            elif kind == LIVE_FILE:
                _write(target, b"", 0o600)
            elif kind.startswith(_COPY):
                if not _copy(f"{root}/{path}", target, keys):
                    withheld.append(path)
            elif versions.is_link(kind):
                os.symlink(os.fsdecode(store.read(kind)), target)
            else:
                _write(target, store.read(kind), versions.permissions(kind))
        if time_ns:
            with contextlib.suppress(FileNotFoundError):
                os.utime(target, ns=(time_ns, time_ns), follow_symlinks=False)
    return withheld


def _add_folders(contents: Contents) -> None:
    for folder in {path.rpartition("/")[0] for path in contents}:
        while folder and folder not in contents:
            contents[folder] = (FOLDER, 0)
            folder = folder.rpartition("/")[0]


def _fits(path: str, contents: Contents) -> bool:
    """On an older tree, a file or a link may stand where a folder on the way now is."""
    while (path := path.rpartition("/")[0]) and path not in contents:
        pass
    return not path or contents[path][0] == FOLDER


def _from_live(root: str, top: str) -> Contents:
    contents: Contents = {}
    pending, size_bytes = [top], 0
    while pending:
        if (status := _status(f"{root}/{(path := pending.pop())}")) is None:
            continue
        if stat.S_ISDIR(status.st_mode):
            contents[path] = (FOLDER, 0)
            with contextlib.suppress(OSError):
                pending += [f"{path}/{name}" for name in os.listdir(f"{root}/{path}")]
        elif stat.S_ISREG(status.st_mode) and os.path.basename(path).startswith(".env"):
            contents[path] = (LIVE_FILE, 0)  # no copy of the user's secrets is kept
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            size_bytes += status.st_size
            contents[path] = (f"{_COPY} {status.st_ino} {status.st_ctime_ns}", status.st_mtime_ns)
        is_folder = top in contents and contents[top][0] == FOLDER
        too_many = len(contents) + len(pending) > _COPIED_ENTRIES
        is_git = is_folder and os.path.basename(top) == ".git"
        if too_many or size_bytes > _COPIED_BYTES or is_git:
            return {top: (LIVE_FOLDER if is_folder else LIVE_FILE, 0)}
    return contents


def _holds(path: str, status: os.stat_result, version: str) -> bool:
    if stat.S_ISLNK(status.st_mode):
        return versions.is_link(version)
    data = _read(path) if status.st_size <= versions.FILE_LIMIT_BYTES else None
    return data is not None and versions.blob_id(data) == versions.blob_of(version)


def _copy(source: str, target: str, keys: list[bytes]) -> bool:
    """False if it holds a key: then only a place to mount it is made."""
    if (status := _status(source)) and stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif status and (data := _read(source)) is not None:
        secret = any(key in data for key in keys)
        _write(target, b"" if secret else data, stat.S_IMODE(status.st_mode))
        return not secret
    return True


def _read(path: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb", opener=_open_plainly) as file:
        # A job may have put a link on the way, to something that commands cannot read.
        if os.readlink(f"/proc/self/fd/{file.fileno()}") == path:
            return file.read(os.fstat(file.fileno()).st_size)
    return None


def _open_plainly(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _write(path: str, data: bytes, mode: int) -> None:
    with open(path, "xb") as file:
        file.write(data)
    os.chmod(path, mode)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
