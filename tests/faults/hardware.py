"""A disk that forgets, fills and fails, and a clock that jumps: the other side of shim.c."""

import ctypes
import functools
import hashlib
import mmap
import os
import shutil
import stat
import subprocess
import tempfile
import uuid
from pathlib import Path

_AT_FDCWD = -100
_GITS_OWN = ".git"  # git syncs little, and how it fares in a power cut is not under test


class Controls(ctypes.Structure):
    _fields_ = (
        ("write_error", ctypes.c_int64),
        ("sync_error", ctypes.c_int64),
        ("refusals", ctypes.c_int64),
        ("clock_offset_s", ctypes.c_int64),
        ("keeps_synced", ctypes.c_int64),
        ("failing_folder", ctypes.c_char * 4096),
    )


@functools.cache
def _built():
    source = Path(__file__).with_name("shim.c")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "shim.so")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        return library.read_bytes(), ctypes.CDLL(library)


class Hardware:
    def __init__(self, folder):
        self._folder, self._synced = folder, folder / "synced"
        self._synced.mkdir(parents=True)
        code, self._shim = _built()
        (folder / "shim.so").write_bytes(code)
        with open(folder / "controls", "w+b") as file:
            file.truncate(ctypes.sizeof(Controls))
            self.controls = Controls.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(folder / "shim.so"), "SHIM_FOLDER": str(folder)}
        self._boot()

    def fail(self, folder, *, writes=0, syncs=0):
        """From now on, writes or syncs beneath the folder fail with these error numbers."""
        controls = self.controls
        controls.failing_folder, controls.refusals = os.fsencode(folder), 0
        controls.write_error, controls.sync_error = writes, syncs

    def mend(self):
        self.controls.write_error = self.controls.sync_error = 0

    def sync(self, path, *, deep=True, into=None):
        descriptor = os.open(path, os.O_RDONLY)
        self._shim.keep(descriptor, os.fsencode(into or self._synced))
        os.close(descriptor)
        for each in os.scandir(path) if deep and os.path.isdir(path) else ():
            is_plain = each.is_dir(follow_symlinks=False) or each.is_file(follow_symlinks=False)
            if is_plain and each.name != _GITS_OWN:
                self.sync(each.path, into=into)

    def lose_power(self, parent, names, luck=None):
        """With every process dead: puts these entries of `parent` back as they were last synced.

        With `luck`, a seed, about half of the files and folders had been written back anyway.
        """
        (latest := self._folder / "latest").mkdir()
        self.sync(parent, deep=False, into=latest)
        for path in filter(Path.exists, (parent / name for name in names)):
            self.sync(path, into=latest)

        def stored(identity, path):
            coin = hashlib.sha256(os.fsencode(f"{luck} {path.relative_to(parent)}")).digest()[0]
            places = (latest, self._synced) if luck is not None and coin % 2 else (self._synced,)
            kept = (place / identity for place in places)
            return next((each.read_bytes() for each in kept if each.exists()), b"")

        _restore(parent, self._identity(parent), stored, set(names))
        shutil.rmtree(latest)
        self.sync(parent, deep=False)
        for path in filter(Path.exists, (parent / name for name in names)):
            self.sync(path)
        self._boot()

    def _identity(self, path):
        identity = ctypes.create_string_buffer(64)
        self._shim.identify(_AT_FDCWD, os.fsencode(path), identity)
        return identity.value.decode()

    def _boot(self):
        (self._folder / "boot_id").write_text(f"{uuid.uuid4()}\n", encoding="ascii")


def _restore(folder, identity, stored, only=None):
    rows = (os.fsdecode(row).split(" ", 2) for row in stored(identity, folder).split(b"\0")[:-1])
    listing = {name: (child, int(mode)) for child, mode, name in rows}
    for name in (only or {*listing, *os.listdir(folder)}) - {_GITS_OWN}:
        path, (child, mode) = folder / name, listing.get(name, ("", 0))
        if os.path.lexists(path) and stat.S_IFMT(path.lstat().st_mode) != stat.S_IFMT(mode):
            shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
        if stat.S_ISDIR(mode):
            path.mkdir(stat.S_IMODE(mode), exist_ok=True)
            _restore(path, child, stored)
        elif stat.S_ISREG(mode):
            data = stored(child, path)
            if not path.exists() or path.read_bytes() != data:
                path.unlink(missing_ok=True)
                path.write_bytes(data)
                path.chmod(stat.S_IMODE(mode))
