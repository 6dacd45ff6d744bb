"""bubblewrap: the policy as mounts, in new pid and IPC namespaces. Works from version 0.4."""

import functools
import os
import shutil
import stat
import sys
import time
from collections.abc import Mapping

from outlast.errors import Refused
from outlast.sandbox.backend import PROTECTIONS, Confined
from outlast.sandbox.gateway import HOLD_FD
from outlast.sandbox.policy import REPLACED, SHARED_TMP, Policy, deepest, within

assert sys.platform == "linux"

_SYSTEM_IN_RUN = ("/run/current-system", "/run/opengl-driver", "/run/wrappers", "/run/media")
_NAMESPACES = ["--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
# Root keeps what lets it work on other users' files, which no read-only mount yields to. The
# kernel's settings are root's to write with no capability, and bubblewrap leaves them uncovered.
_AS_ROOT = [
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER", "--cap-add", "CAP_CHOWN"),
    *("--ro-bind", "/proc/sys", "/proc/sys"),
]
_SOCKETS_FRESH_S = 2


class Bubblewrap:
    name = "bubblewrap"
    enforces = frozenset(PROTECTIONS)

    def __init__(self, env: Mapping[str, str], untrusted: tuple[str, ...]) -> None:
        self._bwrap = _find_program(env, untrusted)
        self.program: str | None = self._bwrap
        self._nsenter = shutil.which("nsenter", path=os.defpath)

    def trial(self) -> list[str] | None:
        mounts = ["--ro-bind", "/", "/", "--proc", "/proc"]
        return [self._bwrap, *_NAMESPACES, "--unshare-net", *mounts, "/bin/sh", "-c", "echo ok"]

    def confine(
        self, policy: Policy, argv: list[str], cwd: str, env: dict[str, str], *, terminal: bool
    ) -> Confined:
        # What exists is looked up each time: bubblewrap would create a missing mount point.
        named = (*policy.hidden, *policy.protected, *policy.readable, *policy.writable)
        sockets = _sockets(int(time.monotonic() / _SOCKETS_FRESH_S))
        present = tuple((path, kind) for path in (*named, *sockets) if (kind := _kind(path)))
        options = [*_NAMESPACES, *_mounts(policy, present, env.get("PATH", ""))]
        options += ["--sync-fd", str(HOLD_FD), "--chdir", cwd]
        outside = {**env, "TMPDIR": SHARED_TMP}
        for name in env:  # bwrap itself runs outside, and must load nothing from the workspace
            if name.startswith(("LD_", "GCONV_")):
                options += ["--setenv", name, outside.pop(name)]
        program = os.path.join(cwd, argv[0]) if "/" in argv[0] else argv[0]
        if not shutil.which(program, path=env.get("PATH")):  # bwrap would exit with 1, not 127
            argv = ["/bin/sh", "-c", 'exec "$@"', "outlast", *argv]
        if terminal:
            # The command, not bwrap, leads the terminal's session: Ctrl-C must reach it alone.
            argv = [shutil.which("setsid", path=os.defpath) or "setsid", "-c", *argv]
        else:
            options.append("--new-session")
        entry: dict[str, object] = {"init": True, "release_terminal": terminal}
        if self._nsenter and not terminal:
            entry["launcher"] = [self._nsenter, "--preserve-credentials"]
        return Confined([self._bwrap, *options, "--", *argv], outside, entry)


def _find_program(env: Mapping[str, str], untrusted: tuple[str, ...]) -> str:
    for folder in filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep)):
        path = os.path.join(folder, "bwrap")
        if os.path.isfile(path) and os.access(path, os.X_OK):
            real = os.path.realpath(path)
            if not any(deepest(p, untrusted) for p in (folder, os.path.realpath(folder), real)):
                return real
    raise Refused("there is no `bwrap` on PATH outside the workspace")


def _kind(path: str) -> int:
    if not os.access(path, os.F_OK):  # most are missing, and this is quicker than an exception
        return 0
    try:
        return stat.S_IFMT(os.stat(path).st_mode)
    except OSError:
        return 0


@functools.lru_cache(maxsize=1)
def _sockets(_period: int) -> tuple[str, ...]:
    """The sockets that programs listen on in unusual places. Read-only mounts do not stop them."""
    with open("/proc/net/unix", "rb") as table:
        rows = (line.rstrip(b"\n").split(None, 7) for line in table)
        paths = {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    return tuple(sorted({os.path.realpath(p) for p in paths if not deepest(p, REPLACED)}))


@functools.lru_cache(maxsize=128)
def _mounts(policy: Policy, present: tuple[tuple[str, int], ...], search_path: str) -> list[str]:
    kinds = dict(present)
    # What is seen at each path: "hidden", "read", "write", or "own" (private to the session).
    views = {path: "own" for path in REPLACED if os.path.realpath(path) == path}
    for path in _needed_from_replaced(policy, search_path):
        views[path] = "read"
    views.update((path, "read") for path in policy.readable if path in kinds)
    views.update((path, "write") for path in policy.writable if path in kinds)
    if policy.tmp not in policy.readable:
        views.pop(policy.tmp, None)  # it is seen at /tmp, and each mount costs time
    views.update((path, "hidden") for path in policy.hidden if path in kinds)
    for path in policy.protected:
        if path in kinds and views.get(deepest(real := os.path.realpath(path), views)) == "write":
            views[real] = "read"
    for path, kind in present:
        if kind == stat.S_IFSOCK and views.get(deepest(path, views), "read") == "read":
            views[path] = "hidden"

    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:
        mounts += _AS_ROOT
    placed, sealing = {"/": "read"}, []
    for path in sorted(views, key=len):
        view, above = views[path], deepest(path, placed)
        if view == placed[above] or (view == "hidden" and placed[above] == "own"):
            continue
        if placed[above] == "write":
            # Renaming a folder on the way would uncover the path. A mount point cannot be renamed.
            for folder in _between(above, path):
                mounts += ["--bind", folder, folder]
                placed[folder] = "write"
        placed[path] = view
        if view == "own":
            mounts += ["--bind", policy.tmp, path] if path == SHARED_TMP else ["--tmpfs", path]
        elif view == "write" and within(path, "/dev"):  # such as a GPU
            mounts += ["--dev-bind", path, path]
        elif view != "hidden":
            mounts += ["--bind" if view == "write" else "--ro-bind", path, path]
        elif kinds[path] == stat.S_IFDIR:
            mounts += ["--tmpfs", path]
            sealing += ["--remount-ro", path]
        else:
            mounts += ["--ro-bind", os.devnull, path]
    return mounts + sealing


def _between(above: str, path: str) -> list[str]:
    names = os.path.relpath(path, above).split(os.sep)
    return [os.path.join(above, *names[:count]) for count in range(1, len(names))]


def _needed_from_replaced(policy: Policy, search_path: str) -> list[str]:
    """A toolchain or a home that happens to live under /tmp or /run stays readable."""
    needed = [policy.user_home, *_SYSTEM_IN_RUN]
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        prefix, name = os.path.split(folder := os.path.normpath(folder))
        is_installation = name == "bin" and os.path.isdir(os.path.join(prefix, "lib"))
        needed.append(prefix if is_installation and prefix not in REPLACED else folder)
    # A link in a writable folder is a command's to redirect, so only real paths count.
    return [
        path
        for path in needed
        if any(within(path, replaced) and path != replaced for replaced in REPLACED)
        and not deepest(path, policy.writable)
        and not policy.read_rule(os.path.realpath(path))
        and os.path.isdir(path)
    ]
