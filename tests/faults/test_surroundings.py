"""The world changes under a running host: its clock, its disk, its workspace."""

import errno
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from support.machine import wait_for

from faults import promises
from faults.rig import Rig, end, send
from faults.scenes import GROW
from faults.take import Take
from outlast.client import changes
from outlast.errors import StorageError
from outlast.testing import call

YEAR_S = 365 * 86_400


def results(take, session):
    return [event["text"] for event in take.events(session) if event["type"] == "result"]


def assert_kept(take):
    promises.judge(take)
    assert take.broken == []


def test_a_night_asleep_times_nothing_out(rig, take):
    wait, go_on = take.gate()
    child = take.play("child", take.shell("slow", wait))
    parent = take.start("parent", call("delegate", task=child))
    sleeper = take.start("sleeper", call("team", action="timer", seconds=3600, note="ring"))
    take.has_begun(parent, "slow")
    take.until(sleeper, lambda info: info["state"] == "idle")
    asleep = rig.freeze()
    rig.hardware.controls.clock_offset_s = 12 * 3600
    rig.model.disconnect()
    send(asleep, signal.SIGCONT)
    take.send(sleeper, "Good morning.")  # left alone, it would look at the clock within 30 s
    end(rig.cast("host"))
    take.finish(sleeper)
    go_on()
    take.finish(parent)
    assert "finished:\nDone." in results(take, parent)[0]
    assert sum("timer fired" in event.get("text", "") for event in take.events(sleeper)) == 1
    assert_kept(take)


def test_a_clock_set_back_lengthens_no_wait_and_reorders_nothing(rig, take):
    first = take.start("first", call("team", action="wait", seconds=1))
    take.until(first, lambda info: info["detail"] == "for mail" or info["state"] == "idle")
    rig.hardware.controls.clock_offset_s = -YEAR_S
    take.finish(first)
    rig.hardware.controls.clock_offset_s = -2 * YEAR_S
    take.put("a", "one\n")
    second = take.start("second", GROW, take.shell("make", "echo later >> a"))
    take.finish(second)
    assert take.call("sessions.latest", workspace=str(take.root))["id"] == second
    changes.undo(take.client, second)
    assert take.files() == {"a": "one\n"}
    assert_kept(take)


def test_a_disk_that_is_really_full_is_waited_out(tmp_path):
    (small := tmp_path / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", small]).returncode:
        pytest.skip("only root can mount a small disk")
    try:
        with Rig(small, plain=True) as rig, (take := Take(rig)).client:
            take.harmed.add("disk")
            take.put("a", "one\n")
            wait, go_on = take.gate()
            session = take.start("worker", take.shell("slow", wait), GROW, take.shell("next"))
            take.has_begun(session, "slow")
            with pytest.raises(OSError, match="No space"), open(small / "ballast", "wb") as file:
                file.write(bytes(9 * 2**20))
            go_on()
            take.until(session, lambda info: "space" in info["detail"] or "full" in info["detail"])
            assert take.runs("next") == 0 and take.files() == {"a": "one\n"}
            (small / "ballast").unlink()
            take.finish(session)
            assert take.files() == {"a": "one\nmore\n"}
            assert_kept(take)
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)


def test_a_host_that_dies_on_a_full_disk_comes_back_with_the_room(rig, take):
    wait, go_on = take.gate()
    session = take.start("worker", take.shell("slow", wait))
    take.has_begun(session, "slow")
    take.harmed |= {"disk", "host"}
    rig.hardware.fail(rig.home.path, writes=errno.ENOSPC)
    end(rig.cast("host"))
    go_on()
    refusal = rig.machine.outlast("send", session, "hello", code=1).stderr
    assert "space" in refusal and "Traceback" not in refusal
    rig.hardware.mend()
    take.finish(session)
    assert_kept(take)


def test_an_exit_that_meets_a_full_disk_and_no_keeper_is_kept(rig, take):
    wait, go_on = take.gate()
    session = take.start("worker", take.shell("slow", wait))
    take.has_begun(session, "slow")
    take.harmed |= {"disk", "host", "keeper"}
    end(rig.cast("host") + rig.cast("keeper"))
    rig.hardware.fail(rig.home.path, writes=errno.ENOSPC)
    go_on()
    wait_for(lambda: (rig.points / "seen").read_text("ascii").count("wrapper.exit.before") > 1)
    rig.hardware.mend()
    take.finish(session)
    assert_kept(take)


def test_a_command_parks_if_no_keeper_can_be_had_to_collect_it(rig, take):
    wait, go_on = take.gate()
    session = take.start("worker", take.shell("slow", wait))
    take.has_begun(session, "slow")
    log = Path(rig.home.keeper_log)
    log.unlink()
    log.mkdir()
    end(rig.cast("keeper"))
    (parked,) = wait_for(lambda: take.call("sessions.info", session=session)["parked"])
    assert "still be running" in parked["evidence"] and results(take, session) == []
    log.rmdir()
    go_on()
    take.finish(session)
    assert take.runs("slow") == 1


def test_a_request_that_cannot_be_stored_says_whether_it_may_still_happen(rig, take):
    take.finish(session := take.start("listener"))
    rig.hardware.fail(rig.home.path, syncs=errno.EIO)
    with pytest.raises(StorageError, match="held in memory"):
        take.send(session, take.note("user"))
    with pytest.raises(StorageError, match=r"check the disk[^.]*\.$"):
        take.send(session, "note user 1")
    take.harmed.add("disk")
    rig.hardware.mend()
    take.finish(session)
    assert_kept(take)


@pytest.mark.parametrize("errors", [{"writes": errno.ENOSPC}, {"syncs": errno.EIO}])
def test_a_failing_workspace_disk_leaves_old_or_new_bytes_and_says_which(rig, take, errors):
    take.put("a", "one\n")
    rig.hardware.fail(take.root, **errors)
    session = take.start("editor", GROW)
    wait_for(lambda: results(take, session))
    assert os.strerror(*errors.values()) in results(take, session)[0]
    assert (take.root / "a").read_text("ascii") == "one\n"
    rig.hardware.mend()
    take.finish(session)
    assert take.files() == {"a": "one\nmore\n"}


def working_until(take, harm, *later):
    """A session that has edited `a`, and goes on with `later` once the harm is done."""
    take.put("a", "one\n")
    done = threading.Event()

    def interlude():
        if not done.is_set():
            harm()
            done.set()
        return call("team", action="list")

    session = take.start("worker", GROW, interlude, *later)
    settled = ("idle", "paused")
    take.until(session, lambda info: info["state"] in settled)
    return session


@pytest.mark.parametrize("how", ["moved", "deleted"])
def test_a_workspace_that_goes_mid_turn_is_named_and_never_made_anew(rig, take, how):
    moved = rig.folder / "moved"
    harm = (lambda: take.root.rename(moved)) if how == "moved" else lambda: shutil.rmtree(take.root)
    session = working_until(take, harm, call("write", path="b/c", content="new"))
    info = take.call("sessions.info", session=session)
    assert info["state"] == "paused" and "moved or deleted" in info["detail"]
    assert not take.root.exists()
    assert how == "deleted" or os.listdir(moved) == ["a"]
    assert "+more" in rig.machine.outlast("diff", session).stdout
    if how == "moved":
        rig.machine.outlast("resume", session, "--relink", cwd=moved)
        take.finish(session)
        changed = changes.diff(take.client, session)["files"]
        assert [entry["path"] for entry in changed] == ["a", "b/c"]
    assert "Traceback" not in rig.logs()


def test_a_workspace_swapped_for_a_copy_is_still_watched(rig, take):
    def swap():
        shutil.copytree(take.root.rename(rig.folder / "old"), take.root)

    edit = call("edit", path="a", old="more", new="less")
    session = working_until(take, swap, take.shell("make", "echo made > built"), edit)
    assert [entry["path"] for entry in changes.diff(take.client, session)["files"]] == [
        "a",
        "built",
    ]
    changes.undo(take.client, session)
    assert take.files() == {"a": "one\n"}
    assert (rig.folder / "old" / "a").read_text("ascii") == "one\nmore\n"
    assert_kept(take)
