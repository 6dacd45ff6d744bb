"""Makes the home that test_kept_home.py opens. Make one for each release, and never remake it."""

import shutil
import socket
import sys
import tarfile
from pathlib import Path

from faults.rig import Rig
from faults.scenes import GROW
from faults.take import Take
from outlast import __version__
from outlast.testing import call

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLACE = Path("/tmp/outlast-fixture")  # it is recorded in the home, so it is the same everywhere


def make():
    PLACE.mkdir()
    try:
        with Rig(PLACE) as rig, (take := Take(rig)).client:
            take.env = rig.model.env() | {"PATH": "/usr/bin:/bin", "HOME": str(rig.machine.user)}
            _work(take)
            rig.kill_all()
            return _pack(rig, take)
    finally:
        shutil.rmtree(PLACE)


def _work(take):
    """A finished session, an idle one with mail and a timer, and one in the midst of a command."""
    take.put("a", "one\n")
    sleeper = take.start("sleeper", call("team", action="timer", seconds=3600), sandbox="off")
    take.until(sleeper, lambda info: info["state"] == "idle")
    take.call("turn.suspend", session=sleeper)
    editor = take.start(
        "editor",
        GROW,
        call("shell", command="echo made > built; echo said; exit 3"),
        call("delegate", task=take.play("child", call("write", path="b", content="new\n"))),
        call("send", to=f"{take.name}-sleeper", text="kept mail"),
        sandbox="off",
    )
    take.finish(editor)
    take.call("turn.compact", session=editor)
    take.finish(editor)
    command = call("shell", command=f"echo slow >> {take.tally}; echo began; sleep 600")
    take.has_begun(take.start("lost", command, sandbox="off"), "slow")


def _pack(rig, take):
    own = (sys.prefix, sys.base_prefix, Path(__file__).parents[2], f"={socket.gethostname()}")
    target = FIXTURES / f"home-{__version__}.tar.xz"
    FIXTURES.mkdir(exist_ok=True)

    def neutral(member):
        if member.name.endswith((".log", ".lock", ".sock", "-shm", "config.toml")):
            return None
        if member.isfile():
            data = (PLACE / member.name.replace("project", take.name)).read_bytes()
            assert not any(str(text).encode() in data for text in own), member.name
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(target, "w:xz") as archive:
        archive.add(rig.home.path, "home", filter=neutral)
        archive.add(take.root, "project", filter=neutral)
    return target
