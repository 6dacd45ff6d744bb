import os
import random
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest
from support.machine import wait_for

from outlast.system import locks
from outlast.testing import call
from outlast.workspace.store import Store, database_path, store_folder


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


def test_an_edit_that_lost_its_turn_in_a_crash_survives_a_second(faults, own_desk):
    desk = own_desk
    holder, a, b = map(desk.agent, ("holder", "a", "b"))
    code = "with open('f', 'ab') as f: f.write(b'more')\n"
    code += "import time\nwhile not os.path.exists('../go-on'): time.sleep(0.01)"

    def lost_its_turn():
        """The new host may give the lease to either, and the edit must stand in both cases."""
        for name in ("began", "go", "go-on"):
            (desk.root.parent / name).unlink(missing_ok=True)
        desk.put("f", "old\n\n\n\n")
        holder.hold_the_lease()
        edit = a.start("edit", path="f", old="old", new="new")
        a.wait_until_waiting()
        command = b.start("shell", command=b.python_command(code))
        b.wait_until_waiting()
        faults.arm("call.file.before")
        desk.put("../go", "")
        wait_for(lambda: desk.get("f").endswith(b"more"))
        is_behind = desk.get("f").startswith(b"old")
        assert faults.fired
        desk.machine.kill_host()
        desk.put("../go-on", "")
        assert not a.finish(edit).get("failed") and not b.finish(command).get("failed")
        assert desk.get("f") == b"new\n\n\n\nmore"
        return is_behind

    assert any(lost_its_turn() for _ in range(10))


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
    for point in ("workspace.record.after", "workspace.publish.before", "call.command.after"):
        faults.arm(point)
        assert "That work was put back" in a.shell("git checkout .")
        assert faults.fired and desk.get("f") == b"new\n"
    assert b.told().count("It is back") == 3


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
    assert "Traceback" not in desk.machine.logs()  # the host would cover for a failed importer


def test_only_writers_wait_for_the_first_import(desk):
    desk.put("f", "old")
    os.makedirs(folder := store_folder(desk.machine.home, str(desk.root)))
    Store(folder).close()
    edit = call("edit", path="f", old="old", new="new")
    model = desk.machine.model([call("read", path="f"), edit, "Done."])
    with closing(sqlite3.connect(database_path(folder))) as stalling:
        stalling.execute("BEGIN IMMEDIATE")
        desk.outlast("run", "go", "--name", "early", "--sandbox", "off", "--detach")
        assert model.wait_for_requests(2).results == ["old"]
        wait_for(lambda: "first import" in desk.machine.info("early")["detail"])
        assert desk.get("f") == b"old"
    desk.outlast("wait", "early")
    assert desk.get("f") == b"new"


def test_a_running_command_keeps_the_lease_through_a_kill(own_desk):
    desk = own_desk
    a, b = desk.agent("alice"), desk.agent("b")
    running = a.hold_the_lease()
    waiting = b.start("write", path="f", content="b")
    b.wait_until_waiting()
    desk.machine.kill_host()
    assert "held by alice" in b.wait_until_waiting() and desk.get("f") is None
    desk.put("../go", "")
    a.finish(running), b.finish(waiting)
    assert (list(a.changed()), list(b.changed())) == ([], ["f"])


def test_a_worktree_that_a_kill_left_without_a_session_is_used(faults, own_desk):
    desk = own_desk
    desk.repository(f="x")
    desk.machine.model(["Done."])
    faults.arm("workspace.worktree.after")
    run = ("run", "go", "--worktree", "--name", "w", "--sandbox", "off")
    desk.outlast(*run)
    assert faults.fired and desk.git("branch", "--list", "outlast/*").split() == ["+", "outlast/w"]
    desk.outlast("archive", "w")
    desk.machine.kill_host()
    desk.outlast(*run)
    assert desk.machine.info("w")["workspace"].endswith("w-2")
