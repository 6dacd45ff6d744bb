"""`check`: a fixed tree, writes thrown away, and recovery in the real sandbox."""

import contextlib
import os
from pathlib import Path

import psutil
import pytest
from support.machine import kill, wait_for

from outlast.client.connection import Connection
from outlast.errors import OutlastError
from outlast.sandbox.places import tmp_folder
from outlast.testing import call
from sandbox.rig import Guest, host_for, require

# The session's temporary folder is how a test and an isolated check can hear each other.
GATE = "echo x >> $TMPDIR/runs; until [ -e $TMPDIR/go ]; do sleep 0.02; done"


@pytest.fixture(scope="module", params=["self", "user"])
def host(request, tmp_path_factory):
    with host_for(tmp_path_factory.mktemp("check"), "bubblewrap", request.param) as machine:
        yield machine


@pytest.fixture
def own_host(tmp_path):
    with host_for(tmp_path, "bubblewrap") as machine:
        yield machine


def runs(machine, session):
    path = Path(tmp_folder(machine.home, session), "runs")
    return path.read_bytes().count(b"x") if path.exists() else 0


def begin(guest, command):
    before = runs(guest.machine, guest.id)
    started = guest.start("check", command=f"{GATE}; {command}")
    wait_for(lambda: runs(guest.machine, guest.id) > before)
    return started


def let_go(machine, session):
    Path(tmp_folder(machine.home, session), "go").touch()


def output(result):
    return result["text"].partition("\n[Checked")[0]


def test_it_sees_everything_at_the_real_path_and_its_writes_vanish(guest):
    guest.git("init")
    files = {".gitignore": "big/\ndist/\n.env\n*.o\n", "src/a": "a", ".env": "e", "x.o": "o"}
    files |= {"dist/old": "d", **{f"big/{n}": "b" for n in range(1001)}}
    guest.write(files)
    (guest.root / "link").symlink_to("src/a")
    (guest.root / "empty").mkdir()
    (guest.root / "src/a").chmod(0o750)
    result = guest.use(
        "check",
        command="set -e; pwd; cat link .env x.o dist/old big/7; stat -c %a src/a; rmdir empty;"
        "git add -A; git commit -qm x; rm -r dist src x.o; mkdir src; echo 2 | tee big/7 .env new",
    )
    assert output(result).split() == [str(guest.root), "aeodb750", "2"], result["text"]
    assert {name: guest.read(name) for name in files} == files
    assert not (guest.root / "new").exists() and guest.git("rev-list", "--all") == ""
    detail = result["detail"]
    assert detail["isolated"] and detail["tree"][:12] in result["text"]
    assert any(path.endswith("/git") and len(h) == 64 for path, h in detail["toolchain"].items())
    wait_for(lambda: not os.listdir(guest.machine.home.join("scratch")))


def test_edits_neither_wait_for_a_check_nor_show_in_it(guest):
    guest.write({"a": "1", "sub/b": "1", "gone": "1"})
    look = "grep -r . . | sort | xargs"
    first = begin(guest, look)
    guest.use("read", path="a")
    guest.use("edit", path="a", old="1", new="2")
    guest.run("rm gone; mv sub moved; mkdir sub; echo 2 > sub/c")
    guest.write({"later": "2"})
    second = begin(guest, look)
    guest.write({"a": "3"})
    let_go(guest.machine, guest.id)
    assert output(guest.finish(first)) == "./a:1 ./gone:1 ./sub/b:1"
    assert output(guest.finish(second)) == "./a:2 ./later:2 ./moved/b:1 ./sub/c:2"
    assert output(guest.use("check", command=look)) == "./a:3 ./later:2 ./moved/b:1 ./sub/c:2"


def test_it_does_not_wait_for_another_sessions_command(guest, host):
    other = Guest(host, guest.root)
    started = other.start("shell", command=GATE)
    wait_for(lambda: runs(host, other.id))
    guest.run("true", tool="check")
    let_go(host, other.id)
    other.finish(started)


def test_a_command_that_waited_is_confined_as_things_are_when_it_starts(guest, host):
    (host.user / ".netrc").write_text("goes", encoding="utf-8")
    other = Guest(host, guest.root)
    holding = other.start("shell", command=GATE)
    wait_for(lambda: runs(host, other.id))
    started = guest.start("shell", command="cat ~/.pgpass; echo ran")
    wait_for(lambda: host.info(guest.id)["state"] == "waiting")
    (host.user / ".netrc").unlink()
    (host.user / ".pgpass").write_text("comes", encoding="utf-8")
    let_go(host, other.id)
    other.finish(holding)
    text = guest.finish(started)["text"]
    assert "\nran" in text and "comes" not in text


def test_times_follow_the_live_files_so_that_builds_are_neither_stale_nor_redone(guest):
    guest.write({".gitignore": "out\n", "source": "1"})
    guest.run("true", tool="check")
    guest.write({"out": "built"})
    os.utime(guest.root / "source", (1000, 1000))
    guest.run("[ out -nt source ]", tool="check")
    os.utime(guest.root / "out", (500, 500))
    guest.run("[ source -nt out ]", tool="check")


def test_a_reused_snapshot_follows_every_kind_of_change(guest):
    guest.write({".gitignore": "out/\n*.o\n", "a/b/c": "1", "d/b/c": "1", "out/x/y": "1"})
    look = (
        "find . -mindepth 1 -type d -printf '%p\\n' -o -printf '%p %m %T@ %l\\n' | sort;"
        "grep -r . . | sort"
    )
    for change in (
        "true",
        "echo 2 > out/x/y; touch a/b/c; echo 1 > a/b/new.o",
        "mv a z; mv d a; mkdir -p e/f out/deep/er",
        "echo 3 > out/deep/er/file; touch -d 2001-01-01 z/b/c; echo 4 > z/b/new.o",
        "mv out old; cp -r old out; chmod +x a/b/c; rmdir e/f",
        "echo 5 > out/deep/er/file; echo z/ >> .gitignore; ln -s a/b/c link",
        "echo 6 > z/b/c; rm -r a; truncate -s 11M old/large",
        ": > .gitignore; echo 7 > old/large",
    ):
        live = guest.run(f"{change}; {look}").partition("\n[Undo")[0]
        assert output(guest.use("check", command=look)) == live, change


def test_an_ignored_hard_link_follows_its_other_name(guest):
    guest.write({".gitignore": "build/\n", "source": "1", "build/other": ""})
    os.link(guest.root / "source", guest.root / "build/linked")
    assert output(guest.use("check", command="cat build/linked")) == "1"
    guest.run("printf 2 > source")
    assert output(guest.use("check", command="cat build/linked")) == "2"


def test_a_file_and_a_folder_can_trade_places(guest):
    guest.write({"x/y": "1", "z": "1"})
    guest.run("true", tool="check")
    guest.run("rm -r x z; ln -s ~ x; mkdir z; printf 2 > $'z/\\xff,:'")
    assert output(guest.use("check", command="test -L x && cat z/*")) == "2"
    guest.run("rm x; mkdir x; echo 3 > x/y")
    assert output(guest.use("check", command="cat x/y")) == "3"
    assert not (guest.machine.user / "y").exists()


def test_a_read_only_session_can_build_and_leftovers_are_ended(host):
    guest = Guest(host, sandbox="read-only")
    assert "were ended" in guest.run("touch made; sleep 600 & true", tool="check")
    assert list(guest.root.iterdir()) == [] and not host.info(guest.id)["running"]


def test_a_linked_worktrees_repository_is_not_changed_either(guest, host):
    guest.git("init")
    guest.git("commit", "--allow-empty", "-m", "first")
    guest.git("worktree", "add", f"{guest.root}-linked")
    linked = Guest(host, f"{guest.root}-linked")
    linked.run("git commit --allow-empty -m second", tool="check")
    assert "second" not in linked.git("log")


def test_killed_during_it_the_next_host_adopts_it(guest, host):
    guest.write({"a": "1"})
    started = begin(guest, "cat a")
    killed = host.kill_host()
    wait_for(lambda: revived(host, killed))  # by the keeper, and so as the same user
    guest.write({"a": "2"})
    assert output(guest.use("check", command="cat a")) == "2"
    let_go(host, guest.id)
    assert output(guest.finish(started)) == "1" and runs(host, guest.id) == 1


def revived(machine, killed):
    with contextlib.suppress(OutlastError), Connection(machine.home, start=False) as connection:
        return connection.call("host.status")["pid"] != killed


def lose_everything(machine):
    """As a power cut would: host, keeper, wrappers and commands at once."""
    status = machine.call("host.status")
    tops = [psutil.Process(status[name]) for name in ("pid", "keeper_pid")]
    for top in tops:
        top.suspend()
    below = [child for top in tops for child in top.children(recursive=True)]
    steady = [p.pid for p in below if _is_steady(p)]
    kill(*dict.fromkeys([status["pid"], status["keeper_pid"], *steady]))


def _is_steady(process):
    try:
        return process.name() not in ("sleep", "bash") and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def revive(guest):
    guest.machine.outlast("host", "start")
    guest.machine.call("session.supply", session=guest.id, env=guest.env)


def test_a_lost_check_runs_again_on_the_same_tree(own_host):
    guest = Guest(own_host)
    guest.write({"a": "1"})
    started = begin(guest, "grep -r . .")
    lose_everything(own_host)
    guest.write({"a": "2", "later/b": "2"})
    let_go(own_host, guest.id)
    revive(guest)
    assert output(guest.finish(started)) == "./a:1" and runs(own_host, guest.id) == 2


def test_protected_paths_are_put_back_after_a_lost_command_too(own_host):
    guest = Guest(own_host)
    started = guest.start("shell", command=f"echo {{}} > .mcp.json; {GATE}")
    wait_for(lambda: runs(own_host, guest.id))
    lose_everything(own_host)
    revive(guest)
    assert "was put back" in guest.finish(started)["evidence"]
    assert list(guest.root.iterdir()) == []


def test_a_lost_check_parks_if_its_toolchain_changed(own_host):
    (tool := own_host.user / "tool").write_text("#!/bin/sh\necho old\n", encoding="utf-8")
    tool.chmod(0o755)
    guest = Guest(own_host)
    started = begin(guest, str(tool))
    lose_everything(own_host)
    tool.write_text("#!/bin/sh\necho new\n", encoding="utf-8")
    let_go(own_host, guest.id)
    revive(guest)
    assert f"{tool} was" in guest.finish(started)["evidence"] and runs(own_host, guest.id) == 1
    own_host.outlast("resolve", guest.id, "--retry")
    assert output(guest.finish(started)).endswith("\nnew")


@pytest.mark.parametrize(
    "point",
    ["check.snapshot.before", "check.start.before", "call.check.after", "model.request.before 2"],
)
def test_killed_at_any_step_it_runs_once(machine, point):
    require("bubblewrap")
    (faults := machine.folder / "faults").mkdir()
    (faults / "armed").write_text(point if " " in point else f"{point} 1", encoding="utf-8")
    machine.write("a", "seen")
    model = machine.model([call("check", command="echo x >> $TMPDIR/runs; cat a"), "done"])
    machine.outlast("run", "go", "--name", "s", env={"OUTLAST_FAULTS": str(faults)})
    assert (faults / "fired").exists() and runs(machine, machine.info("s")["id"]) == 1
    assert b"seen" in model.requests[-1].body
