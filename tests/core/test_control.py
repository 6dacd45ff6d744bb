import json
import signal
import sys
import threading

import psutil
import pytest
from support.machine import is_alive, wait_for

from outlast.journal.upkeep import verify_home
from outlast.system import locks
from outlast.testing import Usage, attempts, call, http_error, quota_exhausted, reply, think

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def two_commands(machine):
    model = machine.model(
        [*(call("shell", command=machine.gated_command(name)) for name in "ab"), "Done."]
    )
    client = machine.spawn("run", "--name", "one", "go")
    wait_for(lambda: machine.read("a.count"))
    return model, client


def commands_of(machine):
    keeper = psutil.Process(machine.call("host.status")["keeper_pid"])
    return [p for p in keeper.children(recursive=True) if "gated.py" in " ".join(p.cmdline())]


def test_suspend_finishes_the_command_in_flight_and_holds_through_a_kill(machine):
    model, client = two_commands(machine)
    overruled = machine.spawn("suspend", "one")
    assert "one is finishing shell python gated.py a" in overruled.stderr.readline()
    assert client.wait() == 3
    assert "finishing shell" in machine.outlast("ls").stdout
    machine.outlast("resume", "one")
    assert overruled.wait() == 1
    suspend = machine.spawn("suspend", "one")
    suspend.stderr.readline()
    machine.write("a.go", "")
    machine.write("b.go", "")
    assert suspend.communicate()[0] == "one is suspended.\n"
    assert len(machine.events("one", "result")) == 1
    assert "suspended" in machine.outlast("send", "one", "also this").stdout
    machine.kill_host()
    assert machine.info("one")["state"] == "suspended" and len(model.requests) == 1
    machine.outlast("resume", "one")
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    assert model.requests[1].last.text == "also this"


def test_suspend_does_not_wait_for_a_wait(machine):
    job = call("shell", command=machine.gated_command(), background=True)
    machine.model([job, call("job", action="wait", id="j1"), "Done."])
    machine.begin("one")
    wait_for(lambda: machine.info("one")["detail"] == "for job j1")
    assert machine.outlast("suspend", "one").stdout == "one is suspended.\n"


def test_stop_ends_the_turn_and_its_processes_and_resume_takes_it_up(machine):
    _, client = two_commands(machine)
    running = commands_of(machine)
    assert "stopped" in machine.outlast("stop", "one").stdout
    assert running and not any(map(is_alive, running))
    assert client.wait() == 130
    machine.write("b.go", "")
    machine.outlast("resume", "one")
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    assert machine.read("a.count") == "x"
    machine.call("turn.stop", session="one")
    unread = machine.outlast("send", "one", "--wait", "more", code=3)
    assert unread.stdout == "" and "outlast resume one" in unread.stderr


def test_host_stop_ends_every_process_and_attached_clients_start_no_other(machine):
    _, client = two_commands(machine)
    status = machine.json("host", "status")
    processes = [*commands_of(machine), *map(psutil.Process, (status["pid"], status["keeper_pid"]))]
    machine.outlast("host", "stop")
    assert not any(map(is_alive, processes))
    assert client.wait() != 0
    assert machine.json("host", "status")["pid"] is None
    assert machine.info("one")["state"] == "suspended"


@posix_only
def test_ctrl_c_interrupts_the_turn_and_a_hangup_does_not(machine):
    _, client = two_commands(machine)
    client.send_signal(signal.SIGHUP)
    client.wait()
    assert machine.info("one")["state"] == "working"
    client = machine.spawn("run", "-c", "--json")
    client.stderr.readline()
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    *_, result, ending = map(json.loads, client.stdout)
    assert (result["type"], ending["outcome"]) == ("result", "interrupted")
    assert machine.info("one")["outcome"] == "interrupted" and not commands_of(machine)
    assert "`outlast run -r one` goes on" in client.stderr.read()
    machine.write("b.go", "")
    assert machine.outlast("run", "-r", "one").stdout == "Done.\n"


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_stops_the_host_cleanly_and_the_next_one_carries_on(machine, name):
    _, client = two_commands(machine)
    client.kill()
    host = psutil.Process(machine.call("host.status")["pid"])
    host.send_signal(getattr(signal, name))
    wait_for(lambda: not is_alive(host))
    assert machine.json("host", "status")["pid"] is None
    machine.write("a.go", "")
    machine.write("b.go", "")
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    assert machine.read("a.count") == "x"


def test_refresh_drains_a_reply_and_keeps_commands_and_clients(machine):
    draining = threading.Event()
    command = call("shell", command=machine.gated_command())

    def script(request):
        if request.task == "think":
            return draining.wait() and "Thought."
        return "Done." if request.step else command

    model = machine.model(script)
    clients = [machine.spawn("run", task) for task in ("work", "think")]
    wait_for(lambda: machine.read("effect.count") and len(model.requests) == 2)
    before = machine.call("host.status")
    refresh = machine.spawn("host", "refresh")
    wait_for(lambda: machine.call("host.status")["leaving"])
    draining.set()
    assert refresh.wait() == 0
    after = machine.call("host.status")
    assert after["pid"] != before["pid"] and after["keeper_pid"] == before["keeper_pid"]
    machine.write("effect.go", "")
    assert [client.communicate()[0] for client in clients] == ["Done.\n", "Thought.\n"]
    assert machine.read("effect.count") == "x" and len(model.requests) == 3


def test_a_new_host_that_fails_is_reported_with_its_log(machine):
    machine.outlast("host", "start")
    broken = machine.folder / "broken"
    broken.mkdir()
    (broken / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if 'outlast.host' in sys.orig_argv:\n"
        f"    open({str(broken / 'tries')!r}, 'a').write('x')\n"
        "    print('a broken install', file=sys.stderr, flush=True)\n"
        "    os._exit(1)\n",
        encoding="utf-8",
    )
    failure = machine.outlast("host", "refresh", env={"PYTHONPATH": str(broken)}, code=1).stderr
    assert "a broken install" in failure and (broken / "tries").read_bytes() == b"xxx"


def test_a_quiet_host_and_its_keeper_leave(machine):
    machine.configure("[host]\nidle_exit_s = 0.3\n")
    machine.outlast("host", "start")
    wait_for(lambda: locks.probe(machine.home.host_lock) == "free")
    wait_for(lambda: locks.probe(machine.home.keeper_lock) == "free")
    assert "Leaving: idle" in machine.logs()


def test_limits_hold_across_a_crash_and_resume_grants_more(machine):
    machine.write("notes", "text")
    step = reply(call("read", path="notes"), usage=Usage(100_000, 1_000))
    model = machine.model(lambda request: step, "anthropic")
    priced = ("--model", "anthropic:claude-sonnet-4-5")
    limited = machine.outlast("run", *priced, "--name", "one", "--max-steps", 3, "go", code=3)
    assert "--max-steps" in limited.stderr
    machine.kill_host()
    machine.outlast("run", "-c", "go on", code=3)
    assert len(model.requests) == 3
    spent = machine.info("one")["cost_usd"]
    assert spent == pytest.approx(3 * (0.3 + 0.015))
    machine.outlast("resume", "one", "--max-steps", 0, "--max-cost", 0.5)
    assert "--max-cost" in machine.outlast("wait", "one", code=3).stderr
    assert len(model.requests) == 5
    unpriced = machine.outlast("run", "--max-cost", 1, "go", code=2)
    assert "No price is known" in unpriced.stderr


def test_an_empty_balance_pauses_and_a_failure_can_be_resumed(machine):
    machine.model([attempts(quota_exhausted(), http_error(400, "Odd."), "Done.")])
    machine.outlast("run", "--name", "one", "go", code=3)
    machine.outlast("resume", "one")
    assert "Odd." in machine.outlast("wait", "one", code=1).stderr
    machine.outlast("resume", "one")
    assert machine.outlast("wait", "one").stdout == "Done.\n"


def test_a_reply_cut_by_the_output_limit_is_never_the_answer(machine):
    machine.model(lambda request: reply("It goes on and", stop="length"))
    failed = machine.outlast("run", "go", code=1)
    assert failed.stdout == "" and "output limit" in failed.stderr


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_an_empty_reply_does_not_pass_for_a_finished_task(machine, wire):
    model = machine.model(["", think("Hm."), call("shell", command="echo hi"), " ", "Done."], wire)
    assert machine.outlast("run", "go").stdout == "Done.\n"
    assert "Your reply was empty" in model.requests[1].last.text

    silent = machine.model(lambda request: "", wire)
    assert "keep coming back empty" in machine.outlast("run", "go", code=1).stderr
    assert len(silent.requests) == 3


def test_fork_copies_the_context_up_to_a_step_and_archive_frees_the_name(machine):
    machine.write("notes", "text")
    model = machine.model([call("read", path="notes"), "First.", "Second."])
    machine.outlast("run", "--name", "one", "go")
    machine.outlast("run", "-c", "more")
    assert machine.outlast("fork", "one", "--step", 1, "--name", "two").stdout == "two\n"
    assert machine.outlast("run", "-r", "two", "otherwise").stdout == "First.\n"
    assert [message.role for message in model.requests[-1].messages] == [
        *("user", "assistant", "tool", "user")
    ]
    machine.outlast("archive", "one")
    assert [info["name"] for info in machine.json("ls")] == ["two"]
    machine.outlast("run", "--name", "one", "anew")
    assert len(machine.json("ls", "--all")) == 3
    assert verify_home(machine.home) == []


def test_a_jobs_exit_wakes_an_idle_session_once_through_a_kill(machine):
    background = call("shell", command=machine.gated_command(exit_code=4), background=True)
    model = machine.model([background, call("job", action="list"), "Waiting.", "It ended."])
    assert machine.outlast("run", "--name", "one", "go").stdout == "Waiting.\n"
    assert "j1 (running)" in model.requests[-1].results[-1]
    assert "job j1" in machine.outlast("ls").stdout
    machine.kill_host()
    machine.write("effect.go", "")
    wait_for(lambda: machine.info("one")["answer"] == "It ended.")
    assert "Exit code 4" in model.requests[-1].last.text
    assert "finished effect" in model.requests[-1].last.text
    machine.kill_host()
    assert len(machine.events("one", "queued")) == 2 and machine.read("effect.count") == "x"


def test_a_job_that_is_waited_for_or_killed_sends_no_notice(machine):
    job = call("shell", command=machine.gated_command("b"), background=True)

    def script(request):
        if request.step == 1:
            wait_for(lambda: "began b" in machine.call("job.read", session="one", id="j1"))
        return [
            [job, call("job", action="wait", id="j1", timeout=0.05)],
            [call("job", action="kill", id="j1"), call("job", action="read", id="j9")],
            "Done.",
        ][request.step]

    model = machine.model(script)
    machine.outlast("run", "--name", "one", "go")
    _, waited, killed, unknown = model.requests[-1].results
    assert "Still running" in waited and "ended" in killed and "Your jobs: j1" in unknown
    assert (waited + killed).count("began b") == 1
    assert len(machine.events("one", "queued")) == 1


def test_the_demo_survives_its_kill(machine):
    output = machine.outlast("demo").stdout
    assert "scripted" in output and "Killed the host" in output
    assert output.count("\nok ") == 4
