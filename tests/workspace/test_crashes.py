import os
import random
import sys

import psutil
import pytest
from support.machine import wait_for

from outlast.client import changes
from outlast.system import locks
from outlast.testing import call


class Faults:
    def __init__(self, machine):
        self.folder = machine.folder / "faults"
        self.folder.mkdir()
        machine.env["OUTLAST_FAULTS"] = str(self.folder)

    def arm(self, point, count=1):
        self.disarm()
        (self.folder / "seen").write_bytes(b"")
        (self.folder / "armed").write_text(f"{point} {count}", encoding="utf-8")

    def disarm(self):
        for name in ("armed", "fired"):
            (self.folder / name).unlink(missing_ok=True)

    @property
    def fired(self):
        return (self.folder / "fired").exists()


@pytest.fixture
def faults(machine):
    return Faults(machine)


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_create_rename_and_delete_are_finished_after_a_kill(faults, own_desk):
    desk = own_desk
    desk.put("target", "old"), desk.put("doomed", "old")
    a = desk.agent("a")
    a.read("target"), a.read("doomed")
    for point, arguments in (
        ("publish.before", {"path": "new/source", "content": "new"}),
        ("publish.after", {"path": "target", "rename_from": "new/source"}),
        ("remove.after", {"path": "doomed", "delete": True}),
    ):
        faults.arm(f"workspace.{point}")
        a.ok("write", **arguments)
        assert faults.fired
    assert snapshot(desk.root) == {"target": b"new"}
    assert list(a.changed()) == ["doomed", "target"]
    faults.arm("workspace.publish.after")
    a.undo()
    assert faults.fired and snapshot(desk.root) == {"target": b"old", "doomed": b"old"}
    assert a.changed() == {} and a.told().count("The user undid") == 1


def test_bytes_that_arrive_while_the_host_is_dead_are_kept(faults, own_desk):
    desk = own_desk
    desk.put("f", "old")
    a = desk.agent("a")
    keeper = psutil.Process(wait_for(lambda: desk.machine.call("host.status")["keeper_pid"]))
    keeper.suspend()  # so that nothing restarts the host yet
    try:
        faults.arm("workspace.publish.before")
        started = a.start("edit", path="f", old="old", new="new")
        wait_for(lambda: faults.fired and locks.probe(desk.machine.home.host_lock) == "free")
        desk.put("f", "the user's")
    finally:
        keeper.resume()
    desk.outlast("host", "start")
    result = a.finish(started)
    assert result["failed"] and result["detail"] == {"conflict": "f"}
    assert snapshot(desk.root) == {"f": b"the user's"} and a.changed() == {}


def test_no_git_folder_is_touched_by_recording_a_kill_or_undo(faults, own_desk):
    desk = own_desk
    desk.put("library/f", "library\n"), desk.put("nested/f", "nested\n")
    desk.put(".gitignore", "/library\n")
    desk.repository()
    for args in (("init", "-q"), ("add", "."), ("commit", "-qm", "Library")):
        desk.git(*args, inside="library")
    desk.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", "./library", "module")
    desk.git("init", "-q", inside="nested")
    before = snapshot(desk.root)
    a = desk.agent("a")
    a.write("top", "")
    faults.arm("workspace.record.before")
    a.python("for name in ('nested', 'module'): open(name + '/f', 'w').write('changed')")
    assert faults.fired and list(a.changed()) == ["module/f", "nested/f", "top"]
    a.undo()
    assert snapshot(desk.root) == before


@pytest.mark.skipif(sys.platform == "win32", reason="the command is for a POSIX shell")
def test_discarded_work_comes_back_through_a_kill(faults, own_desk):
    desk = own_desk
    desk.repository(f="old\n")
    a, b = desk.agent("a"), desk.agent("b")
    b.edit("f", "old", "new")
    for point in ("record.after", "publish.before"):
        faults.arm(f"workspace.{point}")
        a.shell("git checkout .")
        assert faults.fired and desk.get("f") == b"new\n"
    assert b.told().count("It is back") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and FIFOs")
def test_a_large_repository_is_imported_apart_and_outlives_git_gc(own_desk):
    desk, noise = own_desk, random.Random(1)
    originals = {f"d{n % 20}/f{n}": noise.randbytes(4000) for n in range(600)}
    desk.repository(**originals)
    desk.git("gc", "-q")
    os.mkfifo(desk.root / "pipe")
    with open(desk.root / "sparse", "wb") as file:
        file.truncate(20 * 2**30)
    desk.machine.model([call("shell", command="rm -rf .git d*"), "Done."])
    desk.outlast("run", "tidy", "--name", "s", "--sandbox", "off")
    named = desk.outlast("diff", "s", "--stat").stderr
    assert "sparse (larger than 10 MB)" in named and "pipe (not a regular file)" in named
    databases = desk.machine.folder.glob("home/objects/*/store.db*")
    assert sum(path.stat().st_size for path in databases) < 600 * 4000 / 2
    desk.outlast("prune", "--yes")
    desk.outlast("undo", "s", "--yes")
    assert all(desk.get(name) == data for name, data in originals.items())


POINTS = [
    "workspace.publish.before",
    "workspace.publish.after",
    "workspace.record.before",
    "workspace.record.after",
    "journal.commit.after",
]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_acknowledged_change_is_lost_or_beyond_undo(faults, own_desk, seed):
    """Each writer owns one line of every file, so the folder's model is a table of cells."""
    desk, dice = own_desk, random.Random(seed)
    owners, paths = ["a", "b", "c", "user"], ["f", "g", "d/h"]
    cells = {(path, owner): f"{owner}=0;" for path in paths for owner in owners}
    original = dict(cells)

    def text(path, table):
        return "".join(table[path, owner] + "\n" for owner in owners)

    def check():
        assert {p: desk.get(p).decode() for p in paths} == {p: text(p, cells) for p in paths}

    def take_back(name):
        assert agents[name].undo()["conflicts"] == []
        cells.update({cell: value for cell, value in original.items() if cell[1] == name})
        known[name].clear()

    for path in paths:
        desk.put(path, text(path, cells))
    agents = {name: desk.agent(name) for name in owners[:3]}
    known, kills = {name: {} for name in agents}, 0
    for step in range(1, 61):
        name, path = dice.choice(owners[:3]), dice.choice(paths)
        agent, old, new = agents[name], cells[path, name], f"{name}={step};"
        action = dice.choice(["read", "write", "write", "edit", "command", "user", "undo"])
        if action == "write" and path not in known[name]:
            action = "read"
        if action not in ("read", "user") and dice.random() < 0.15:
            faults.arm(dice.choice(POINTS))
        if action == "read":
            known[name][path] = agent.read(path)
        elif action == "user":
            cells[path, "user"] = f"user={step};"
            desk.put(path, text(path, cells))
        elif action == "undo":
            before = dict(cells)
            take_back(name)
            if before != cells and dice.random() < 0.5:
                check()
                agent.undo(redo=True)
                cells.update(before)
        else:
            cells[path, name] = new
            if action == "command":
                swap = f"data = open('{path}', 'rb').read().replace(b'{old}', b'{new}')"
                agent.python(f"{swap}; open('{path}', 'wb').write(data)")
                known[name].pop(path, None)
            elif action == "edit":
                agent.edit(path, old, new)
            if path in known[name]:  # what it remembers may be stale in every line but its own
                known[name][path] = known[name][path].replace(old, new)
            if action == "write":
                agent.write(path, known[name][path])
        kills += faults.fired
        faults.disarm()
        check()
    assert kills
    for name, agent in agents.items():
        added = "".join(entry["diff"] for entry in agent.use(changes.diff)["files"]).split("\n+")
        shown = {line.split("\n")[0] for line in added[1:] if not line.startswith("++")}
        assert shown == {v for cell, v in cells.items() if cell[1] == name and v != original[cell]}
        take_back(name)
        check()
