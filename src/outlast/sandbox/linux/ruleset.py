"""Landlock. It can only allow, so a path is hidden by allowing all that lies beside it."""

import contextlib
import os
import stat
import struct
import sys

from outlast.sandbox.linux import kernel

assert sys.platform == "linux"

# The versions of Landlock that can stop truncation, signals and connections to Unix sockets.
TRUNCATE_ABI, SIGNAL_ABI, UNIX_ABI = 3, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _RESOLVE_UNIX = 1 << 14, 1 << 16
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_SCOPE_SOCKETS_AND_SIGNALS = 3
_NO_NEW_PRIVILEGES = 38
_CAPABILITIES_V3, _FILE_CAPABILITIES = 0x20080522, 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")


def abi_version() -> int:
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(abi: int, writable: list[str], readable: list[str], hidden: list[str]) -> None:
    handled = (1 << 15) - 1 | (_RESOLVE_UNIX if abi >= UNIX_ABI else 0)
    attributes = struct.pack(
        "QQQ", handled, 0, _SCOPE_SOCKETS_AND_SIGNALS if abi >= SIGNAL_ABI else 0
    )
    ruleset = kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    _allow(ruleset, "/", _READ_DIR)
    for top in ("/", *readable):
        for path in _beside(top, {*hidden, "/dev"}):
            _allow(ruleset, path, _EXECUTE | _READ_FILE)
    terminal = [os.ttyname(0)] if os.isatty(0) else []
    for path in (*_DEVICES, "/dev/ptmx", "/dev/pts", *terminal):
        _allow(ruleset, path, _READ_FILE | _WRITE_FILE | _TRUNCATE)
    for path in (*writable, "/dev/shm"):
        _allow(ruleset, path, handled & ~_MAKE_DEVICES)
    kernel.call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    _drop_capabilities()


def _beside(top: str, hidden: set[str]) -> list[str]:
    """The fewest paths that cover everything in `top` but the hidden ones."""
    hidden = {path for path in hidden if path.startswith(top.rstrip("/") + "/")}
    above = set()
    for path in hidden:
        while path != top:
            above.add(path := os.path.dirname(path))
    found = [top]
    for folder in above:
        if not any(folder == path or folder.startswith(path + "/") for path in hidden):
            with contextlib.suppress(OSError):
                found += [os.path.join(folder, name) for name in os.listdir(folder)]
    return [path for path in found if path not in above and path not in hidden]


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # what cannot be opened stays forbidden
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISLNK(mode):
        rule = struct.pack("=Qi", rights if stat.S_ISDIR(mode) else rights & _OF_FILES, descriptor)
        kernel.call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    os.close(descriptor)


def _drop_capabilities() -> None:
    """Root could otherwise load modules and unbind its sockets from the loopback device."""
    header, sets = kernel.buffer(struct.pack("Ii", _CAPABILITIES_V3, 0)), kernel.buffer(bytes(24))
    kernel.call("capget", header, sets)
    kept = struct.unpack_from("II", sets)[1] & _FILE_CAPABILITIES
    kernel.call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
