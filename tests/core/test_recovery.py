import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support.machine import is_alive, kill, wait_for

from outlast.errors import Conflict, HostUnavailable
from outlast.journal.events import Held, Intent, Replied
from outlast.journal.store import Journal
from outlast.journal.upkeep import verify_home
from outlast.messages import ToolCall, Usage
from outlast.process.claims import claimed_ids
from outlast.testing import call


def start_gated(machine, *later, exit_code=0):
    command = machine.gated_command(exit_code=exit_code)
    model = machine.model([call("shell", command=command), *(later or ["Done."])])
    client = machine.spawn("run", "--name", "one", "go")
    wait_for(lambda: machine.read("effect.count"))
    return model, client


def assert_one_pair(machine):
    assert [e["type"] for e in machine.events("one", "intent", "result")] == ["intent", "result"]
    assert machine.read("effect.count") == "x"
    assert verify_home(machine.home) == []


def kill_everything(machine):
    """As a power cut would: the host, the keeper, the wrappers and the commands."""
    status = machine.call("host.status")
    below = psutil.Process(status["keeper_pid"]).children(recursive=True)
    kill(status["pid"], status["keeper_pid"], *(each.pid for each in below if is_alive(each)))


def test_crash_gate_mid_command(machine):
    model, client = start_gated(machine, exit_code=3)
    machine.kill_host()
    machine.write("effect.go", "")
    assert client.communicate()[0] == "Done.\n" and client.returncode == 0
    assert model.requests[-1].results == ["began effect\nfinished effect\n[Exit code 3]"]
    assert_one_pair(machine)


def test_crash_gate_after_the_model_has_the_result(machine):
    killed = threading.Event()
    first = call("shell", command=machine.gated_command())
    model = machine.model(lambda request: killed.wait() and "Done." if request.step else first)
    machine.write("effect.go", "")
    client = machine.spawn("run", "--name", "one", "go")
    wait_for(lambda: len(model.requests) == 2)
    machine.kill_host()
    killed.set()
    assert client.communicate()[0] == "Done.\n"
    assert model.requests[2].body == model.requests[1].body
    assert_one_pair(machine)


def test_a_dead_host_is_restarted_with_its_key_and_no_client(machine):
    model, client = start_gated(machine)
    client.kill()
    client.wait()
    machine.kill_host()
    machine.write("effect.go", "")
    wait_for(lambda: len(model.requests) == 2)
    assert model.requests[1].headers["authorization"].endswith(machine.env["OPENAI_API_KEY"])


def test_with_host_and_keeper_gone_reading_resumes_nothing_and_the_key_is_asked_for(machine):
    model, client = start_gated(machine)
    client.kill()
    machine.kill_host(and_keeper=True)
    machine.write("effect.go", "")
    for command in (["ls"], ["log", "one"], ["diff", "one"]):
        machine.outlast(*command)
    assert machine.json("host", "status")["keeper_pid"] is None
    assert "outlast resume one" in machine.info("one")["detail"]
    assert machine.events("one", "result") == []
    waiting = machine.outlast("wait", "one", env={"OPENAI_API_KEY": None}, code=3)
    assert "set OPENAI_API_KEY" in waiting.stderr
    elsewhere = {"OPENAI_BASE_URL": model.base_url + "/other", "OPENAI_API_KEY": "another-key-1"}
    machine.outlast("wait", "one", env=elsewhere, code=3)
    assert len(model.requests) == 1
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    assert_one_pair(machine)


@pytest.mark.parametrize(
    ("choice", "runs", "told"),
    [("retry", "xx", "chose to repeat"), ("done", "x", "did take"), ("skip", "x", "without it")],
)
def test_a_lost_command_parks_until_it_is_resolved(machine, choice, runs, told):
    model, client = start_gated(machine)
    client.kill()
    kill_everything(machine)
    parked = machine.outlast("wait", "one", code=3).stderr
    assert "gated.py" in parked and "--retry" in parked
    machine.write("effect.go", "")
    machine.kill_host()
    assert machine.info("one")["state"] == "parked" and machine.read("effect.count") == "x"
    machine.outlast("resolve", "one", f"--{choice}")
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    assert told in model.requests[-1].results[0]
    assert machine.read("effect.count") == runs
    wait_for(lambda: not claimed_ids(machine.home))
    assert verify_home(machine.home) == []


def test_host_start_brings_the_key_back(machine):
    model, client = start_gated(machine)
    client.kill()
    machine.kill_host(and_keeper=True)
    machine.write("effect.go", "")
    machine.outlast("host", "start")
    model.wait_for_requests(2)


def test_a_session_suspended_in_a_read_collects_it_after_a_kill(machine):
    machine.write("notes", "text")
    machine.model([call("read", path="notes")])
    machine.begin("one", max_steps=1)
    session = machine.wait_state("one", "paused")["id"]
    machine.outlast("host", "stop")

    async def leave_a_read_open():
        with closing(Journal(machine.home.journal)) as journal:
            read = ToolCall("open", "read", '{"path": "notes"}')
            journal.append(session, Replied(2, "scripted", (read,), Usage()))
            journal.append(session, Intent("open", "read", "read"))
            journal.append(session, Held("suspended"))
            await journal.commit()

    asyncio.run(leave_a_read_open())
    machine.outlast("wait", "one", code=3)
    wait_for(lambda: len(machine.events("one", "result")) == 2)
    assert machine.info("one")["state"] == "suspended"


def test_a_kill_straight_after_a_result_leaves_no_claim(machine):
    faults = machine.folder / "faults"
    faults.mkdir()
    (faults / "armed").write_text("model.request.before 2")
    machine.env["OUTLAST_FAULTS"] = str(faults)
    machine.model([call("shell", command="echo hi"), "Done."])
    assert machine.outlast("run", "go").stdout == "Done.\n" and (faults / "fired").exists()
    wait_for(lambda: not claimed_ids(machine.home))


def test_an_interrupt_gives_every_call_one_result(machine):
    calls = [call("shell", command=machine.gated_command(name)) for name in "abc"]
    model = machine.model([calls, "Hello."], "anthropic")
    client = machine.spawn("run", "--name", "one", "go")
    wait_for(lambda: machine.read("a.count"))
    machine.call("turn.interrupt", session="one")
    assert client.wait() == 130
    assert machine.outlast("run", "-c", "hi").stdout == "Hello.\n"
    first, second, third = model.requests[-1].results
    assert "began a" in first and "Interrupted" in first
    assert second == third == "Not run: the user interrupted the turn."
    assert not model.rejections and not machine.read("b.count")


def test_an_approval_stays_pending_through_a_kill(machine):
    machine.configure('[sandbox]\nbackend = "approvals"\n')
    first, second = (machine.gated_command(name) for name in ("effect", "second"))
    for name in ("effect.go", "second.go"):
        machine.write(name, "")
    machine.model([call("shell", command=first), call("shell", command=second), "Done."])
    assert "outlast approve one" in machine.outlast("run", "--name", "one", "go", code=3).stderr
    machine.outlast("approve", "one")
    machine.outlast("wait", "one", code=3)
    (pending,) = machine.info("one")["approvals"]
    machine.kill_host()
    assert second in machine.outlast("wait", "one", code=3).stderr
    assert machine.info("one")["approvals"] == [pending]
    machine.outlast("approve", "one")
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    assert (machine.read("effect.count"), machine.read("second.count")) == ("x", "x")


def test_twenty_clients_after_a_crash_make_one_host(machine):
    _, client = start_gated(machine)
    client.kill()
    machine.kill_host(and_keeper=True)
    continuing = [machine.spawn("run", "--continue") for _ in range(2)]
    others = [machine.spawn("host", "start", "--json") for _ in range(18)]
    assert len({json.loads(each.communicate()[0])["pid"] for each in others}) == 1
    machine.write("effect.go", "")
    assert [each.communicate()[0] for each in continuing] == ["Done.\n"] * 2
    assert_one_pair(machine)


def test_a_paused_host_is_named_and_never_replaced(machine):
    host = psutil.Process(machine.json("host", "start")["pid"])
    host.suspend()
    try:
        refusal = machine.outlast("ls", code=1).stderr
    finally:
        host.resume()
    assert "paused" in refusal and str(host.pid) in refusal
    assert machine.json("host", "status")["pid"] == host.pid


def test_a_request_id_is_answered_once_through_a_kill(machine):
    machine.model(["One.", "Two.", "Three."])
    machine.outlast("run", "--name", "one", "go")
    first = machine.call("mail.send", request_id="r1", session="one", text="more")
    machine.kill_host()
    assert machine.call("mail.send", request_id="r1", session="one", text="more") == first
    with pytest.raises(Conflict):
        machine.call("mail.send", request_id="r1", session="one", text="other")
    assert [event["text"] for event in machine.events("one", "queued")] == ["go", "more"]


def test_another_protocol_is_refused_but_can_still_manage_the_host(machine, monkeypatch):
    pid = machine.json("host", "start")["pid"]
    monkeypatch.setattr("outlast.client.connection.PROTOCOL_VERSION", 99)
    with pytest.raises(HostUnavailable, match="host refresh"):
        machine.call("sessions.list")
    assert machine.call("host.status")["pid"] == pid


def test_damage_is_reported_and_never_a_shorter_history(machine):
    machine.write("notes", "a line worth keeping\n" * 100)
    machine.model([call("read", path="notes"), "Done."])
    machine.outlast("run", "--name", "one", "go")
    machine.outlast("run", "--name", "two", "go")
    machine.outlast("host", "stop")
    with open(machine.home.journal, "r+b") as file:
        damaged_at = file.read().index(b"a line worth keeping") + 30
        file.seek(damaged_at)
        file.write(bytes(300))
    problems = verify_home(machine.home)
    logs = [machine.outlast("log", name, code=None) for name in ("one", "two")]
    assert sorted(each.returncode for each in logs) == [0, 1]
    assert "damaged" in logs[0].stderr + logs[1].stderr and len(problems) == 1
    with open(machine.home.journal, "rb") as file:
        assert file.read()[damaged_at : damaged_at + 300] == bytes(300)


def test_a_cursor_before_the_first_event_is_no_sign_of_damage(machine):
    machine.model(["Done."])
    machine.outlast("run", "--name", "one", "go")
    pages = [machine.call("sessions.events", session="one", after=after) for after in (-1, 0)]
    assert pages[0]["events"] and pages[0] == pages[1]


def test_a_keeper_that_cannot_start_says_why_in_a_line(machine):
    Path(machine.home.path).mkdir(exist_ok=True)
    Path(machine.home.spools).touch()
    keeper = [sys.executable, "-m", "outlast.process.keeper", machine.home.path]
    ended = subprocess.run(keeper, capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and Path(machine.home.spools).name in line


def test_a_newer_format_is_refused_untouched(machine):
    machine.outlast("host", "start")
    machine.outlast("host", "stop")
    with closing(sqlite3.connect(machine.home.journal)) as database:
        database.execute("PRAGMA user_version=99")
    with open(machine.home.journal, "rb") as file:
        before = file.read()
    assert "Upgrade Outlast" in machine.outlast("ls", code=1).stderr
    with open(machine.home.journal, "rb") as file:
        assert file.read() == before


def test_a_moved_workspace_is_offered_for_relinking(machine):
    machine.write("notes", "kept")
    model = machine.model(["First.", call("read", path="notes"), "Second."])
    machine.outlast("run", "--name", "one", "go")
    machine.outlast("host", "stop")
    moved = machine.project.rename(machine.folder / "moved")
    assert "resume one --relink" in machine.outlast("run", "-c", "hi", cwd=moved, code=2).stderr
    assert "moved or deleted" in machine.outlast("run", "-r", "one", "hi", cwd=moved, code=2).stderr
    machine.outlast("resume", "one", "--relink", cwd=moved)
    assert machine.outlast("run", "-c", "hi", cwd=moved).stdout == "Second.\n"
    assert "kept" in model.requests[-1].results[0]


def test_a_home_moved_into_a_recorded_workspace_is_refused(machine):
    machine.model(["Done."])
    machine.outlast("run", "go")
    machine.outlast("host", "stop")
    inside = shutil.move(machine.home.path, machine.project / "home")
    refusal = machine.outlast("ls", env={"OUTLAST_HOME": str(inside)}, code=1)
    assert "contains Outlast's home" in refusal.stderr


def test_a_backup_of_a_working_home_repeats_nothing(machine):
    _, client = start_gated(machine)
    backup = machine.folder / "backup"
    machine.outlast("doctor", "--backup", backup)
    machine.write("effect.go", "")
    assert client.wait() == 0
    machine.outlast("host", "stop")
    shutil.rmtree(machine.home.path)
    backup.rename(machine.home.path)
    machine.outlast("doctor", "--verify")
    machine.outlast("resume", "one")
    assert "is a backup" in machine.outlast("wait", "one", code=3).stderr
    assert machine.read("effect.count") == "x"


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit, to make the host's writes fail")
def test_no_tool_starts_while_its_intent_cannot_be_stored(machine):
    full = threading.Event()
    command = call("shell", command=machine.gated_command())
    model = machine.model(lambda request: "Done." if request.step else full.wait() and command)
    machine.write("effect.go", "")
    client = machine.spawn("run", "--name", "one", "go")
    wait_for(lambda: model.requests)
    host = psutil.Process(machine.call("host.status")["pid"])
    limits = host.rlimit(psutil.RLIMIT_FSIZE)
    host.rlimit(psutil.RLIMIT_FSIZE, (1, limits[1]))
    full.set()
    wait_for(lambda: "Cannot write the journal" in machine.info("one")["detail"])
    assert "Free some space" in machine.outlast("send", "one", "hi", code=1).stderr
    assert machine.read("effect.count") == ""
    host.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert client.communicate()[0] == "Done.\n"
    assert_one_pair(machine)
