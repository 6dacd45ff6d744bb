import os
import sys

from outlast.system.disk import posix
from outlast.system.disk.files import AnyPath, nearest_existing

assert sys.platform == "linux"

_NETWORK_FILE_SYSTEMS = frozenset(
    b"9p afs ceph cifs coda davfs glusterfs gpfs lustre ncpfs nfs nfs4 smb3 smbfs "
    b"fuse.gcsfuse fuse.glusterfs fuse.gvfsd-fuse fuse.rclone fuse.s3fs fuse.sshfs".split()
)

replace = posix.replace
remove = posix.remove
make_private_folder = posix.make_private_folder
any_length = posix.any_length
refuse_name = posix.refuse_name


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(path: AnyPath) -> None:
    posix.sync_folder_with(sync_file, path)


def canonical(path: AnyPath) -> str:
    """The kernel resolves a whole path in one call, where `realpath` makes one for each name."""
    try:
        descriptor = os.open(path, os.O_PATH)
        try:
            name = os.readlink(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
    except OSError:
        return os.path.realpath(path)
    return name if name[0] == "/" and not name.endswith(" (deleted)") else os.path.realpath(path)


def is_network_share(path: AnyPath) -> bool:
    device = os.stat(nearest_existing(path)).st_dev
    with open("/proc/self/mountinfo", "rb") as mounts:
        return is_network_device(mounts.read(), os.major(device), os.minor(device))


def is_network_device(mountinfo: bytes, major: int, minor: int) -> bool:
    for line in mountinfo.splitlines():
        mount, _, source = line.partition(b" - ")
        if mount.split()[2] == b"%d:%d" % (major, minor):
            return source.split()[0] in _NETWORK_FILE_SYSTEMS
    return False
