"""Commands, jobs and terminals as an agent meets them: through a real host, in the sandbox."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from process.rig import ESCAPING, linux_only, posix_only, wait_gone
from support.machine import HAS_SANDBOX, is_alive, kill, wait_for

from outlast.client.keeper import keeper_status
from outlast.client.terminals import Terminals
from outlast.testing import call

MODES = ["workspace-write", "off"] if HAS_SANDBOX else ["off"]
REPL = "python -i -q"


def results_of(machine, steps, *options, **run_options):
    model = machine.model([*steps, "Done."])
    machine.outlast("run", *options, "work", **run_options)
    return model.wait_for_requests(len(steps) + 1).results


def terminal(action, **arguments):
    return call("terminal", action=action, **arguments)


def find_process(machine, text):
    """A process of this machine's, found from outside any sandbox."""

    def found():
        for process in psutil.Process(keeper_status(machine.home)["pid"]).children(recursive=True):
            try:
                if (process.cmdline() or [""])[-1].startswith(text):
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


@posix_only
def test_a_command_that_kills_the_host_is_denied_or_recovered_from(machine):
    pid = machine.json("host", "start")["pid"]
    steps = [call("shell", command=f"kill -9 {pid} && echo killed")]
    assert "killed" not in results_of(machine, steps)[0]
    assert machine.call("host.status")["pid"] == pid
    assert results_of(machine, steps, "--sandbox", "off") == ["killed"]
    assert machine.call("host.status")["pid"] != pid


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


@posix_only
def test_an_agent_drives_a_repl(shared_machine):
    steps = [
        terminal("open", command=REPL, pattern=">>> $", rows=10),
        terminal(
            "type",
            text="import time; time.sleep(0.5); print(*range(15), sep='\\n')\n",
            pattern=">>>",
        ),
        terminal("type", id="t1", text="time.sleep(60)\n", pattern="never", timeout=0.3),
        terminal("keys", keys=["Ctrl-C"], pattern="KeyboardInterrupt"),
        terminal("keys", keys=["Hyper"]),
        terminal("wait", pattern="("),
        terminal("read", id="t9"),
        terminal("type", text="import getpass; getpass.getpass()\n", pattern="Password"),
        terminal("type", text="\n", pattern=">>>"),
        terminal("resize", columns=50, rows=12, timeout=0),
        terminal("type", text="import os; os.get_terminal_size()\n", pattern=">>>"),
        terminal("list"),
        terminal("type", text="exit(3)\n", pattern="never"),
        terminal("close", id="t1"),
        terminal("open", pattern="."),
        terminal("close"),
    ]
    results = results_of(shared_machine, steps, "--name", "repl")
    expected = [
        "Terminal t1 is open",
        "\n".join(map(str, range(15))),
        "has not appeared",
        "KeyboardInterrupt",
        "no key called",
        "not a valid regex",
        "open one: t1",
        "outlast term attach",
        "is open",
        "is open",
        "columns=50, lines=12",
        f"t1: {REPL}",
        "Exit code 3",
        "Exit code 3",
        "Terminal t2 is open",
        "It was closed",
    ]
    for text, result in zip(expected, results, strict=True):
        assert text in result
    assert len(shared_machine.events("repl", "queued")) == 1  # the task, and no notice


@posix_only
def test_a_terminal_holds_no_key_and_its_end_wakes_the_session(shared_machine):
    machine = shared_machine
    command = "env; cat key.txt; touch ../outside; read line; exit 5"
    model = machine.model([terminal("open", command=command, pattern="outside"), "Open.", "Over."])
    machine.write("key.txt", model.key + "\n")
    machine.outlast("run", "work")
    (opened,) = [each for each in machine.json("term", "ls") if each["command"] == command]
    machine.outlast("term", "send", opened["id"], "bye")
    request = model.wait_for_requests(3)
    assert "Exit code 5" in request.last.text
    assert "*" * len(model.key) in request.results[0]
    assert model.key.encode() not in request.body
    assert not (machine.folder / "outside").exists()


@posix_only
@pytest.mark.parametrize("point", ["terminal.open.after", "terminal.type.after"])
def test_a_host_killed_midway_neither_opens_nor_types_twice(machine, point):
    faults = machine.folder / "faults"
    faults.mkdir()
    (faults / "armed").write_text(f"{point} 1", encoding="utf-8")
    machine.env["OUTLAST_FAULTS"] = str(faults)
    steps = [
        terminal("open", command="echo opened >> log; echo ready; tee -a log", pattern="ready"),
        terminal("type", text="typed\n", pattern="typed"),
        terminal("keys", keys=["Ctrl-D"], pattern="never"),
    ]
    assert "Exit code 0" in results_of(machine, steps)[-1]
    assert (faults / "fired").exists()
    assert machine.read("log") == "opened\ntyped\n"


def test_the_term_command_from_new_to_kill(shared_machine):
    machine, terminals = shared_machine, Terminals(shared_machine.home)
    opened = machine.outlast("term", "new", "--detach", "--", *REPL.split()).stdout.split()[0]
    assert opened in machine.outlast("term", "ls").stdout
    machine.outlast("term", "send", opened[:6], "print(6 * 7)")
    machine.outlast("term", "send", opened, input="print('pi' + 'ped')\n")
    wait_for(lambda: "piped" in terminals.read(opened)["text"])
    assert "\n42\n" in machine.outlast("term", "read", opened).stdout
    machine.outlast("term", "resize", opened, 70, 20)
    assert terminals.read(opened)["columns"] == 70
    assert "needs a terminal" in machine.outlast("term", "attach", opened, code=2).stderr
    for _ in range(2):
        machine.outlast("term", "kill", opened)
    assert opened not in json.dumps(machine.json("term", "ls"))
    assert "no terminal" in machine.outlast("term", "read", "nothing", code=2).stderr
    failure = machine.outlast("term", "new", "-d", "--sandbox", "off", "--", "no-such", code=2)
    assert "no-such" in failure.stderr
