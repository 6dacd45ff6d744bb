"""Commands and jobs as an agent meets them: through a real host, in the sandbox."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from process.rig import ESCAPING, linux_only, posix_only, results_of, wait_gone
from support.machine import HAS_SANDBOX, is_alive, kill, needs_sandbox, wait_for

from outlast.agent.state import RECENT_JOBS
from outlast.client.keeper import keeper_status
from outlast.process import claims
from outlast.testing import call

MODES = ["workspace-write", "off"] if HAS_SANDBOX else ["off"]


def find_process(machine, text, program=""):
    """A process of this machine's, found from outside any sandbox."""

    def found():
        for process in psutil.Process(keeper_status(machine.home)["pid"]).children(recursive=True):
            try:
                words = process.cmdline() or [""]
                if words[0].startswith(program) and words[-1].startswith(text):
                    return process
            except psutil.Error:
                continue
        return None

    return wait_for(found)


@posix_only
@pytest.mark.parametrize("mode", MODES)
def test_a_leftover_becomes_a_job_and_keeps_its_pipe(shared_machine, mode):
    leftover = f"(until [ -e {mode} ]; do sleep 0.02; done; echo later) & echo done"
    steps = [
        call("shell", command=leftover),
        call("job", action="list"),
        call("shell", command=f"touch {mode}"),
        call("job", action="wait", id="j1"),
    ]
    model = shared_machine.model([*steps, "Done."])
    shared_machine.outlast("run", "--sandbox", mode, "work")
    first, listing, touched, _ = model.requests[-1].results
    assert first.startswith("done\n")
    assert "job j1" in first
    assert "pid " in listing
    assert "job" not in touched
    # In the result of the wait or, if it ended before that, in a notice.
    assert sum("later" in each.text.split("\n") for each in model.requests[-1].messages) == 1


@posix_only
@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_nothing_waits_for_a_pager_an_editor_or_input(shared_machine):
    folder = shared_machine.folder / "repository"
    folder.mkdir()
    for words in ("init", "commit --allow-empty -m first", "config core.pager less"):
        shared_machine.git(*words.split(), cwd=folder)
    steps = [
        call("shell", command=command)
        for command in ("git log", "git commit --allow-empty", "cat; echo end")
    ]
    log, commit, cat = results_of(shared_machine, steps, cwd=folder)
    assert "first" in log
    assert "Exit code 1" in commit
    assert cat == "end"


@posix_only
def test_an_endless_flood_times_out_with_its_head_and_tail(shared_machine):
    steps = [call("shell", command="echo first; yes", timeout=0.7)]
    (result,) = results_of(shared_machine, steps)
    assert result.startswith("first\ny\n")
    assert "bytes left out" in result
    assert "Timed out" in result
    assert len(result) < 60_000


@posix_only
def test_each_session_has_its_own_python(shared_machine):
    for name in ("one", "two"):
        folder = shared_machine.folder / name
        (folder / ".venv/bin").mkdir(parents=True)
        (folder / ".venv/bin/python").symlink_to(sys.executable)
        env = {"PATH": f"{folder}/.venv/bin:{shared_machine.env['PATH']}"}
        steps = [call("shell", command="command -v python")]
        assert results_of(shared_machine, steps, cwd=folder, env=env) == [
            f"{folder}/.venv/bin/python"
        ]


@linux_only
@pytest.mark.parametrize("mode", MODES)
def test_stopping_a_session_ends_an_escaping_grandchild(shared_machine, mode):
    machine = shared_machine
    machine.write("escaping.py", ESCAPING)
    machine.model([call("shell", command="python escaping.py"), "Done."])
    machine.outlast("run", "--detach", "--name", f"escape-{mode}", "--sandbox", mode, "work")
    stubborn = find_process(machine, "\nimport os, signal, time")
    machine.outlast("stop", f"escape-{mode}")
    assert not is_alive(stubborn)


@needs_sandbox
def test_a_command_that_kills_the_host_is_denied_or_recovered_from(machine):
    pid = machine.json("host", "start")["pid"]
    steps = [call("shell", command=f"kill -9 {pid} && echo killed")]
    assert "killed" not in results_of(machine, steps)[0]
    assert machine.call("host.status")["pid"] == pid
    assert results_of(machine, steps, "--sandbox", "off") == ["killed"]
    assert machine.call("host.status")["pid"] != pid


@linux_only
@needs_sandbox
def test_a_command_that_kills_another_sessions_is_denied_or_reported(shared_machine):
    machine = shared_machine
    model = machine.model([call("shell", command="exec sleep 77"), "Over."])
    machine.outlast("run", "--detach", "--name", "sleeper", "work")
    sleeper = find_process(machine, "77", program="sleep")
    folder = machine.folder / "another"
    folder.mkdir()
    steps = [call("shell", command=f"kill -9 {sleeper.pid} && echo killed")]
    assert "killed" not in results_of(machine, steps, cwd=folder)[0]
    assert is_alive(sleeper)
    assert results_of(machine, steps, "--sandbox", "off", cwd=folder) == ["killed"]
    assert re.search("Exit code 137|Killed by signal 9", model.wait_for_requests(2).results[0])
    assert machine.wait_state("sleeper", "idle")["answer"] == "Over."


@posix_only
def test_recovery_spares_a_sleep_that_has_the_recorded_pid(machine):
    model = machine.model([call("shell", command=machine.gated_command()), "Done."])
    machine.outlast("run", "--detach", "--name", "s", "--sandbox", "off", "work")
    wait_for(lambda: machine.read("effect.count"))
    status, (command,) = machine.call("host.status"), claims.claimed_ids(machine.home)
    recorded = claims.read_claim(machine.home, command)
    tree = psutil.Process(recorded.pid).children(recursive=True)
    kill(status["pid"], status["keeper_pid"], recorded.pid, *(each.pid for each in tree))
    # Like a wrapper, it leads a session and a group.
    with subprocess.Popen(["sleep", "100"], start_new_session=True) as sleep:
        try:
            claim = json.dumps(recorded._replace(pid=sleep.pid))
            Path(claims.path(machine.home, command, "claim")).write_text(claim, encoding="utf-8")
            machine.outlast("wait", "s", code=3)
            machine.outlast("resolve", "s", "--skip")
            assert machine.outlast("wait", "s").stdout == "Done.\n"
            machine.outlast("host", "stop")
            assert sleep.poll() is None
        finally:
            sleep.kill()
    assert (machine.read("effect.count"), len(model.requests)) == ("x", 2)


@posix_only
def test_waiting_no_time_for_a_job_returns_and_a_bad_time_is_refused(shared_machine):
    steps = [
        call("shell", command="sleep 600", background=True),
        *(call("job", action="wait", id="j1", timeout=seconds) for seconds in (0, -1)),
        call("job", action="kill", id="j1", timeout=0),
    ]
    _, at_once, refused, killed = results_of(shared_machine, steps)
    assert "Still running" in at_once
    assert "number of seconds" in refused
    assert "ended" in killed


def test_only_the_latest_ended_jobs_are_kept_and_no_name_is_used_again(shared_machine):
    def script(request):
        number = len(request.results) // 2 + 1
        if number <= RECENT_JOBS + 2:
            start = call("shell", command=f"echo said {number}", background=True)
            return (
                call("job", action="wait", id=f"j{number}") if len(request.results) % 2 else start
            )
        return "Done." if "j3 (" in request.results[-1] else call("job", action="list")

    model = shared_machine.model(script)
    shared_machine.outlast("run", "work")
    listed = re.findall(r"^j(\d+) .*said (\d+)$", model.requests[-1].results[-1], re.M)
    assert listed == [(str(number),) * 2 for number in range(3, RECENT_JOBS + 3)]


def test_a_job_outlives_host_and_keeper_and_wakes_its_session_once(machine):
    steps = [call("shell", command=machine.gated_command(exit_code=4), background=True)]
    model = machine.model([*steps, "Waiting.", "It ended."])
    machine.outlast("run", "--name", "s", "work")
    wait_for(lambda: machine.read("effect.count"))
    kill(machine.call("host.status")["keeper_pid"])
    wait_for(lambda: (keeper_status(machine.home) or {}).get("has_host"))
    kill(machine.call("host.status")["pid"])
    machine.write("effect.go", "")
    # No client is running, so it was the keeper that restarted the host and gave it the key.
    notice = model.wait_for_requests(3).last.text
    assert "Exit code 4" in notice
    assert "finished effect" in notice
    machine.wait_state("s", "idle")
    assert (len(model.requests), machine.read("effect.count")) == (3, "x")


@posix_only
def test_the_keeper_gives_up_on_a_host_that_cannot_start(machine):
    machine.outlast("term", "new", "--detach", "--", "sleep", "60")
    host, program = machine.call("host.status")["pid"], find_process(machine, "60")
    journal = Path(machine.home.journal)
    psutil.Process(host).suspend()
    journal.rename(journal.with_suffix(".away"))
    journal.mkdir()
    kill(host)
    wait_for(lambda: keeper_status(machine.home)["gave_up_on_host"])
    assert "not being restarted" in Path(machine.home.host_log).read_text("utf-8")
    assert is_alive(program)
    journal.rmdir()
    journal.with_suffix(".away").rename(journal)
    machine.outlast("host", "stop")
    wait_gone(program)
