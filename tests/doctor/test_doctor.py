import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.machine import HAS_SANDBOX, wait_for

from outlast.doctor.holder import explain_lock, find_holder
from outlast.doctor.setup import examine_host
from outlast.doctor.support import MATRIX, PLATFORMS
from outlast.system import locks

PAGE = Path(__file__).parents[2] / "docs" / "platforms.md"
is_equipped = pytest.mark.skipif(
    sys.platform == "linux" and not HAS_SANDBOX, reason="bubblewrap does not work here"
)


def documented():
    """{capability: [(mechanism, evidence) for each platform]}, from the page's first table."""
    table = re.search(r"(^\|.*\n)+", PAGE.read_text(encoding="utf-8"), re.MULTILINE)[0]
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    assert header[1:] == ["Linux", "macOS", "Windows"]
    return {
        name.lower(): [re.fullmatch(r"(.+): \*(.+)\*", cell).groups() for cell in cells]
        for name, *cells in rows
    }


def doctor(machine, code=0, **env):
    report = machine.json("doctor", code=code, env=env)
    assert report["ok"] == (code == 0)
    return {finding["name"]: finding for finding in report["capabilities"]}


def command_lines():
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            yield " ".join(process.cmdline())


def test_the_page_states_what_doctor_knows():
    assert documented() == MATRIX


@is_equipped
def test_what_the_page_claims_works_and_nothing_is_left_or_changed(machine):
    scratch = machine.folder / "t"
    scratch.mkdir()
    machine.model([])
    before = sorted(machine.folder.rglob("*"))
    found = doctor(machine, TMPDIR=str(scratch), TEMP=str(scratch), TMP=str(scratch))
    assert sorted(machine.folder.rglob("*")) == before
    assert not [command for command in command_lines() if str(scratch) in command]
    for name, cells in documented().items():
        mechanism, evidence = cells[PLATFORMS.index(sys.platform)]
        assert (found[name]["mechanism"], found[name]["evidence"]) == (mechanism, evidence)
        if evidence != "written but not run":
            assert (found[name]["status"] == "unavailable") == (evidence == "refused"), found[name]
    assert all(bool(each["fix"]) == (each["status"] != "working") for each in found.values())
    assert found["model"]["status"] == "working"


@is_equipped
def test_a_broken_configuration_and_a_held_lock_are_named_and_the_rest_is_still_tried(machine):
    machine.configure("model = \n")
    lock = locks.acquire(machine.home.host_lock)
    try:
        shown = " ".join(machine.outlast("doctor", code=1).stdout.split())
    finally:
        lock.release()
    assert re.search(r"configuration unavailable \S*config.toml", shown)
    assert re.search(r"host unavailable \S*host.lock is held by a process that is no host", shown)
    assert "process trees w" in shown
    assert shown.endswith("session: configuration, host.")


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is Linux's")
def test_a_sandbox_that_only_answers_its_version_and_a_missing_shell(machine):
    fake = machine.folder / "bin" / "bwrap"
    fake.parent.mkdir()
    script = '#!/bin/sh\n[ "$1" = --version ] && exit 0\necho no namespaces >&2; exit 1\n'
    fake.write_text(script, encoding="utf-8")
    fake.chmod(0o755)
    machine.configure('shell = "no-such-shell"\nsandbox.mode = "workspace-write"\n')
    found = doctor(machine, code=1, PATH=f"{fake.parent}:{machine.env['PATH']}")
    assert [name for name, each in found.items() if each["blocks"]] == ["shell", "sandbox"]
    assert "no-such-shell" in found["shell"]["detail"]
    assert "no namespaces" in found["sandbox"]["detail"]
    assert "sandbox.backend landlock" in found["sandbox"]["fix"]


def test_a_paused_host_is_named_with_the_way_on(machine):
    assert explain_lock(machine.home) == ""
    host = psutil.Process(machine.json("host", "start")["pid"])
    assert find_holder(machine.home) == (host.pid, False)
    host.suspend()
    try:
        wait_for(lambda: find_holder(machine.home).paused, 20)
        [finding] = examine_host(machine.home)
    finally:
        host.resume()
    assert (finding.status, finding.blocks) == ("unavailable", True)
    assert f"(pid {host.pid}) is paused" in finding.detail
    assert f"kill -CONT {host.pid}" in finding.fix


def test_a_launcher_is_not_taken_for_the_host_that_it_started(machine):
    os.makedirs(machine.home.path, exist_ok=True)
    argv = [sys.executable, "-m", "outlast.host", machine.home.path]
    with subprocess.Popen(argv, env=machine.env, stdin=subprocess.DEVNULL, cwd=machine.user):
        try:
            wait_for(lambda: locks.probe(machine.home.host_lock) == "held")
            assert find_holder(machine.home).pid == machine.json("host", "status")["pid"]
        finally:
            machine.outlast("host", "stop")


def test_a_backup_verifies_and_holds_the_sessions_and_damage_is_reported(machine):
    machine.model(["Hello."])
    machine.outlast("run", "--name", "one", "hi")
    assert machine.json("doctor", "--verify") == {"ok": True, "problems": []}
    copy = machine.folder / "copy"
    machine.outlast("doctor", "--backup", copy)
    in_copy = {"OUTLAST_HOME": str(copy)}
    machine.outlast("doctor", "--verify", env=in_copy)
    journal = copy / "journal.db"
    whole = journal.read_bytes()
    assert b"Hello." in whole
    middle = whole.index(b"Hello.") // 4096 * 4096
    journal.write_bytes(whole[:middle] + bytes(300) + whole[middle + 300 :])
    damage = json.loads(machine.outlast("doctor", "--verify", "--json", code=1, env=in_copy).stdout)
    assert damage["problems"] and not damage["ok"]
