"""Protected paths that the backend cannot cover are recorded before a command and restored after.

That is all of them under Landlock. Under bubblewrap it is those that do not exist yet, since a
mount point would litter the user's folder.

Each command has a record, which is not synced. For a power cut, each workspace has a durable copy
of its latest one, written only when that differs.
"""

import contextlib
import os
import shutil
import stat
import time

import msgspec

from outlast.errors import Refused
from outlast.faults import fault_point
from outlast.home import Home
from outlast.sandbox.places import short_name
from outlast.sandbox.policy import Policy, deepest
from outlast.sandbox.repository import satellites
from outlast.system import disk

_FRESH_S = 0.05
_LIMIT_BYTES = 32 << 20
_COST_OF_A_NAME_BYTES = 4096
# A mode, and a file's bytes or a link's target, by path. The paths are bytes: they may not be text.
Contents = dict[bytes, tuple[int, bytes]]
_decode = msgspec.msgpack.Decoder(dict[bytes, Contents]).decode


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
        self._durable: dict[str, int] = {}  # by workspace, the hash of its durable copy

    def record(self, launch_id: str, paths: list[str]) -> bytes:
        before = {}
        for path in map(os.fsencode, paths):
            if (contents := _capture(path)) is None:
                raise Refused(
                    f"{os.fsdecode(path)} is too large for this sandbox to protect (over "
                    f"{_LIMIT_BYTES >> 20} MB), so nothing ran. Move its large files elsewhere."
                )
            before[path] = contents
        if not os.path.isdir(self._records):
            disk.make_private_folder(self._records)
        with open(os.path.join(self._records, launch_id), "wb") as file:
            file.write(data := msgspec.msgpack.encode(before))
        return data

    def refresh(self, launch_id: str, workspace: str) -> None:
        try:
            with open(os.path.join(self._records, launch_id), "rb", buffering=0) as file:
                data, recorded_at = file.read(), os.fstat(file.fileno()).st_mtime
        except FileNotFoundError:
            return
        if time.time() - recorded_at > _FRESH_S:
            data = self.record(launch_id, [os.fsdecode(path) for path in _decode(data)])
        if self._durable.get(workspace) != hash(data):
            disk.write_atomically(self._copy_for(workspace), data)
            self._durable[workspace] = hash(data)

    def _copy_for(self, workspace: str) -> str:
        return os.path.join(self._records, f"latest-{short_name(workspace)}")

    def settle(self, launch_id: str, workspace: str, *, restore: bool, goes_on: bool) -> str:
        """What changed, in words. Safe to repeat after a crash."""
        before = _load(record := os.path.join(self._records, launch_id))
        if before is None and restore:
            before = _load(self._copy_for(workspace))
        if before is None:
            return ""
        notes = []
        for number, (name, contents) in enumerate(before.items()):
            if _capture(name) == contents:
                continue
            path, folder = os.fsdecode(name), os.fsdecode(os.path.dirname(name))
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
        if not goes_on:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(record)
        return "\n".join(f"[sandbox: {note}]" for note in notes)

    def forget(self, session_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(self._records):
                if name.startswith(session_id):
                    os.unlink(os.path.join(self._records, name))


def _load(record: str) -> dict[bytes, Contents] | None:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError), open(record, "rb") as file:
        return _decode(file.read())
    return None


def _capture(top: bytes) -> Contents | None:
    """None if it is over the limit."""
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
