"""Protected paths that the backend cannot cover are recorded before a command and restored after.

That is all of them under Landlock. Under bubblewrap it is those that do not exist yet, since a
mount point would litter the user's folder.

A record is durable, and written only when it differs. Each job and terminal has its own. Commands,
which take turns, share their workspace's.
"""

import contextlib
import errno
import os
import shutil
import stat

import msgspec

from outlast.errors import DiskTrouble, Refused
from outlast.faults import fault_point
from outlast.home import Home
from outlast.sandbox.policy import Policy, deepest
from outlast.sandbox.repository import satellites
from outlast.system import disk

_RECORDS_IN_MEMORY = 32
_LIMIT_BYTES = 32 << 20
_PASSING = (errno.ENOSPC, errno.EIO)
_COST_OF_A_NAME_BYTES = 4096
# A mode, and a file's bytes or a link's target, by path. The paths are bytes: they may not be text.
Contents = dict[bytes, tuple[int, bytes]]
Record = dict[bytes, Contents]
_decode = msgspec.msgpack.Decoder(Record).decode


def uncovered(policy: Policy, backend: str) -> list[str]:
    paths = [] if backend == "seatbelt" else list(policy.protected)
    if backend == "bubblewrap":
        paths = [path for path in paths if os.path.islink(path) or not os.path.exists(path)]
    if policy.repository.common:
        paths += satellites(policy.repository.common)
    return [path for path in paths if deepest(path, policy.writable)]


class Guard:
    def __init__(self, home: Home) -> None:
        self._records, self._kept = home.join("guards"), home.join("reverted")
        self._latest: dict[str, Record] = {}  # what the durable records hold, by name

    def record(self, name: str, paths: list[str]) -> None:
        before = {}
        for path in map(os.fsencode, paths):
            if (contents := _capture(path)) is None:
                raise Refused(
                    f"{os.fsdecode(path)} is too large for this sandbox to protect (over "
                    f"{_LIMIT_BYTES >> 20} MB), so nothing ran. Move its large files elsewhere."
                )
            before[path] = contents
        if self._latest.get(name) != before:
            self._write(name, before)

    def copy(self, name: str, new_name: str) -> None:
        if (before := self._read(name)) is not None:
            try:
                self._write(new_name, before)
            except OSError as error:
                if error.errno in _PASSING:
                    raise DiskTrouble(f"Protected files are not being watched: {error}") from error
                raise

    def drop(self, name: str) -> None:
        self._latest.pop(name, None)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(self._records, name))

    def _write(self, name: str, before: Record) -> None:
        self._latest.pop(name, None)
        disk.make_private_folder(self._records)
        disk.write_atomically(os.path.join(self._records, name), msgspec.msgpack.encode(before))
        self._latest[name] = before
        if len(self._latest) > _RECORDS_IN_MEMORY:
            del self._latest[next(iter(self._latest))]

    def _read(self, name: str) -> Record | None:
        if name in self._latest:
            return self._latest[name]
        with (
            contextlib.suppress(FileNotFoundError, msgspec.DecodeError),
            open(os.path.join(self._records, name), "rb") as file,
        ):
            return _decode(file.read())
        return None

    def settle(self, name: str, launch_id: str, *, restore: bool) -> str:
        """What has changed since the record, in words. Safe to repeat after a crash."""
        before = self._read(name) or {}
        notes = []
        for number, (top, contents) in enumerate(before.items()):
            if _capture(top) == contents:
                continue
            path, folder = os.fsdecode(top), os.fsdecode(os.path.dirname(top))
            if not os.path.lexists(folder):
                continue  # a worktree or a repository was removed whole
            changed = f"The protected {path} changed while this ran"
            # Nobody but an intruder makes `commondir` in a repository that had none.
            wanted = restore or (path.endswith("commondir") and not contents)
            if not wanted or os.path.realpath(folder) != folder:
                notes.append(f"{changed}. Tell the user, who should look at it.")
                continue
            kept = os.path.join(self._kept, f"{launch_id}-{number}-{os.urandom(2).hex()}")
            try:
                _restore(path, contents, kept)
                notes.append(f"{changed}, and was put back. The other version is at {kept}.")
            except OSError as error:
                notes.append(f"{changed}, and cannot be put back ({error}). Tell the user.")
                if error.errno in _PASSING:
                    raise DiskTrouble(notes[-1]) from error
        return "\n".join(f"[sandbox: {note}]" for note in notes)

    def forget(self, session_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(self._records):
                if name.startswith(session_id):
                    self.drop(name)


def _capture(top: bytes) -> Contents | None:
    """None if it is over the limit."""
    if not os.access(top, os.F_OK, follow_symlinks=False):  # as most are, and quicker to ask
        return {}
    contents: Contents = {}
    pending, room_bytes = [top], _LIMIT_BYTES
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            status, data = os.lstat(path), b""
            if (room_bytes := room_bytes - status.st_size - _COST_OF_A_NAME_BYTES) < 0:
                return None
            contents[path] = (status.st_mode, data)
            if stat.S_ISDIR(status.st_mode):
                pending += [os.path.join(path, name) for name in os.listdir(path)]
            elif stat.S_ISLNK(status.st_mode):
                data = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb", buffering=0) as file:
                    data = file.read(status.st_size)
            contents[path] = (status.st_mode, data)
    return contents


def _restore(top: str, contents: Contents, kept: str) -> None:
    fault_point("sandbox.restore.before")
    if os.path.lexists(top):
        disk.make_private_folder(os.path.dirname(kept))
        shutil.move(top, kept)
        disk.sync_folder(os.path.dirname(kept))
    for name, (mode, data) in contents.items():  # each folder comes before what is in it
        path = os.fsdecode(name)
        if stat.S_ISDIR(mode):
            os.mkdir(path, stat.S_IMODE(mode))
        elif stat.S_ISLNK(mode):
            os.symlink(os.fsdecode(data), path)
        elif stat.S_ISREG(mode):
            disk.write_atomically(path, data, stat.S_IMODE(mode))
    disk.sync_folder(os.path.dirname(top))
    fault_point("sandbox.restore.after")
