"""A sandbox that does not work refuses; with none, people approve commands."""

import os
import shutil
from pathlib import Path

import pytest
from support.machine import kill, needs_sandbox, wait_for

from outlast.errors import OutlastError
from outlast.sandbox.places import cache_folder
from outlast.sandbox.probe import probe_backends
from outlast.testing import call
from sandbox.rig import Guest, gateway_of, host_for, require

BROKEN = """#!/bin/sh
[ "$1" = --version ] && echo bubblewrap 0.9.0 && exit
echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1
"""
# It starts, and confines nothing but the workspace's own folder.
LEAKY = """#!/bin/bash
for word; do case $word in --ro-bind) word=--bind;; esac; words+=("$word"); done
exec {real} "${{words[@]}}"
"""


def install(folder, script):
    require("bubblewrap")
    folder.mkdir(exist_ok=True)
    (folder / "bwrap").write_text(script.format(real=shutil.which("bwrap")), encoding="utf-8")
    (folder / "bwrap").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def test_a_broken_bwrap_runs_nothing_and_gives_one_message(machine):
    model = machine.model([call("shell", command="touch ran"), "done"])
    done = machine.outlast("run", "go", env=install(machine.folder / "bin", BROKEN), code=1)
    (message,) = done.stderr.splitlines()
    for part in ("setting up uid map", "sandbox.backend landlock", "--sandbox off"):
        assert part in message
    assert model.requests == [] and not (machine.project / "ran").exists()


def test_a_bwrap_in_the_workspace_is_ignored_and_a_changed_one_is_probed_again(tmp_path):
    with host_for(tmp_path, "bubblewrap") as machine:
        inside = install(machine.project / "bin", BROKEN)
        assert Guest(machine, machine.project, inside).run("echo real") == "real"

        honest = '#!/bin/sh\nexec {real} "$@"\n'
        guest = Guest(machine, env=install(tmp_path / "bin", honest))
        guest.run("true")
        install(tmp_path / "bin", LEAKY)
        assert "did not block" in guest.use("shell", command="touch ran")["text"]
        (tmp_path / "bin/bwrap").write_text(BROKEN, encoding="utf-8")
        assert "uid map" in guest.use("check", command="touch ran")["text"]
        assert len(machine.events(guest.id, "intent")) == 1 and not (guest.root / "ran").exists()
        install(tmp_path / "bin", honest)
        guest.run("true")


def test_a_full_disk_is_named_as_the_cause_and_not_remembered(tmp_path):
    full = tmp_path / "full"
    script = f"#!/bin/sh\n[ -e {full} ] && echo 'No space left on device' >&2 && exit 1\n"
    with host_for(tmp_path, "bubblewrap") as machine:
        env = install(tmp_path / "bin", script + 'exec {real} "$@"\n')
        full.touch()
        with pytest.raises(OutlastError, match="Make room"):
            Guest(machine, env=env)
        full.unlink()
        Guest(machine, env=env).run("true")


@needs_sandbox
def test_a_probe_that_fails_as_the_gateway_dies_is_made_again(tmp_path):
    began, go = tmp_path / "began", tmp_path / "go"
    script = f"""#!/bin/sh
    case "$*" in *attempt*) [ -e {began} ] || fail=1;; esac
    [ -z "$fail" ] && exec {{real}} "$@"
    : > {began}; until [ -e {go} ]; do /bin/sleep 0.01; done; exit 1
    """
    with host_for(tmp_path, "bubblewrap") as machine:
        guest = Guest(machine, env=install(tmp_path / "bin", script))
        started = guest.start("shell", command="echo ran")
        wait_for(began.exists)
        kill(gateway_of(machine).pid)
        go.touch()
        assert guest.finish(started)["text"] == "ran"


def test_doctors_probe_finds_the_default_working():
    default, *_ = probe_backends(os.environ)
    assert default.works, default.cause
    assert {"writes", "hidden", "protected", "sockets", "signals"} <= default.enforces


def test_landlock_needs_no_bwrap_and_says_that_it_is_weaker(machine):
    require("landlock")
    machine.model([call("shell", command="touch ran ~/out"), "done"])
    machine.outlast("config", "set", "sandbox.backend", "landlock")
    done = machine.outlast("run", "go", env=install(machine.folder / "bin", BROKEN))
    assert "weaker" in done.stderr
    assert (machine.project / "ran").exists() and not (machine.user / "out").exists()


def test_only_folders_long_unused_are_cleared_away(tmp_path):
    with host_for(tmp_path, "bubblewrap") as machine:
        work = Path(machine.home.work)
        used = Path(cache_folder(machine.home, str(machine.project)))
        for folder in (work / "cache/old", work / "tmp/old", used):
            folder.mkdir(parents=True)
            os.utime(folder, (0, 0))
        (work / "cache/recent").mkdir()
        Guest(machine, machine.project).run("true")
    assert set(work.glob("cache/*")) == {used, work / "cache/recent"} and used.stat().st_mtime > 0
    assert not (work / "tmp/old").exists()


def test_the_demo_is_confined_on_a_machine_without_bubblewrap(machine):
    require("landlock")
    (programs := machine.folder / "bin").mkdir()
    (programs / "bash").symlink_to(shutil.which("bash"))
    done = machine.outlast("demo", env={"PATH": str(programs)})
    said = done.stdout + done.stderr
    assert "confined by landlock, since bubblewrap does not work" in said
    assert "2 tests passed" in said


def test_with_no_sandbox_commands_need_an_approval_or_a_rule(tmp_path):
    with host_for(tmp_path, "approvals") as machine:
        guest = Guest(machine, machine.project)
        guest.git("init")
        guest.write({"t1/file": "", "t2/file": ""})
        started = guest.start("shell", command="git status && rm -r ./t1")
        asked = guest.asked()
        machine.kill_host()
        assert guest.asked() == asked and (guest.root / "t1").exists()
        machine.outlast("approve", guest.id, "--remember")
        assert guest.finish(started)["exit_code"] == 0 and not (guest.root / "t1").exists()

        _, result = guest.answer(guest.start("shell", command="rm -r ./t2"), allow=False)
        assert "denied" in result["text"] and (guest.root / "t2").exists()
        machine.kill_host()
        assert "Not isolated" in guest.run("git status", tool="check")

        rules = {rule["subject"]: rule["id"] for rule in machine.json("rules")}
        assert list(rules) == ["git status", "rm -r ./t1"]
        assert machine.json("rules", cwd=machine.user) == []
        machine.outlast("rules", "remove", rules["git status"], "nonsense", code=2)
        assert "git status" in machine.outlast("rules", "remove", rules["git status"]).stdout
        guest.answer(guest.start("shell", command="git status"), allow=False)
        machine.outlast("rules", "add", "prefix", "git status")
        guest.run("git status --short")
