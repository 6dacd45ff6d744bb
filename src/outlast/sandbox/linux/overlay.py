"""Lays a snapshot over the live folder, in a mount namespace of the command's own.

Outlast makes these mounts itself, because bubblewrap has overlays only from 0.10. The live folder
is no layer of the whole, or files made later would show through: each ignored folder is laid
back in by an overlay of its own. Every write goes to the scratch folder.
"""

import os
import sys

from outlast.sandbox.linux import kernel

assert sys.platform == "linux"

_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # a remount may not clear them


def lay(snapshot: str, workspace: str, live: list[str], scratch: str, in_memory: bool) -> None:
    """`live` are the paths to take from the live disk, the workspace's own folders among them."""
    os.unshare(os.CLONE_NEWNS)
    kernel.mount("", "/", "", _RECURSIVE | _PRIVATE)
    if in_memory:
        kernel.mount("tmpfs", scratch, "tmpfs")
    merged = os.path.join(scratch, "merged")
    os.mkdir(merged)
    _overlay(snapshot, merged, os.path.join(scratch, "tree"))
    for number, source in enumerate(live):
        inside = source.startswith(workspace + os.sep)
        target = merged + source.removeprefix(workspace) if inside else source
        if os.path.realpath(source) != source:
            continue  # it has become a link, which could lead to something hidden
        if os.path.isdir(source):
            _overlay(source, target, os.path.join(scratch, str(number)))
        elif os.path.isfile(source):
            _lay_file(source, target, os.path.join(scratch, str(number)))
    kernel.mount(merged, workspace, "", _BIND | _RECURSIVE)


def _lay_file(source: str, target: str, view: str) -> None:
    folder, name = os.path.split(source)
    os.mkdir(view)
    try:
        _overlay(folder, view, view)
    except OSError:  # a folder with mounts in it cannot be a layer
        kernel.mount(source, target, "", _BIND)
        flags = os.statvfs(target).f_flag & _KEPT_FLAGS
        kernel.mount("", target, "", _REMOUNT | _BIND | _READ_ONLY | flags)
    else:
        kernel.mount(os.path.join(view, name), target, "", _BIND)


def _overlay(lower: str, target: str, scratch: str) -> None:
    upper, work = scratch + ".upper", scratch + ".work"
    os.mkdir(upper)
    os.mkdir(work)
    os.chmod(upper, os.stat(lower).st_mode)
    # Descriptors name the layers, since the options give commas and colons a meaning.
    layers = [os.open(path, os.O_PATH | os.O_NOFOLLOW) for path in (lower, upper, work)]
    options = "lowerdir={},upperdir={},workdir={}".format(*(f"/proc/self/fd/{n}" for n in layers))
    # Without `volatile`, unmounting would sync the whole disk.
    kernel.mount("overlay", target, "overlay", 0, options + ",userxattr,volatile")
    for descriptor in layers:
        os.close(descriptor)
