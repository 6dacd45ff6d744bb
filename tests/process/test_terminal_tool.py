"""The `terminal` tool and `outlast term`, through a real host, in the sandbox."""

import json
import re

import pytest
from process.rig import posix_only, results_of
from support.machine import HAS_SANDBOX, files_holding, needs_sandbox, wait_for

from outlast.client.terminals import Terminals
from outlast.testing import call

REPL = "python -i -q"


def terminal(action, **arguments):
    return call("terminal", action=action, **arguments)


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
    command = "env; cat key.txt; touch ../outside; echo ready; read line; exit 5"
    model = machine.model([terminal("open", command=command, pattern="ready"), "Open.", "Over."])
    machine.write("key.txt", model.key + "\n")
    machine.outlast("run", "work")
    (opened,) = [each for each in machine.json("term", "ls") if each["command"] == command]
    machine.outlast("term", "send", opened["id"], "bye")
    request = model.wait_for_requests(3)
    assert "Exit code 5" in request.last.text
    assert "*" * len(model.key) in request.results[0]
    assert model.key.encode() not in request.body
    assert (machine.folder / "outside").exists() != HAS_SANDBOX


@needs_sandbox
@pytest.mark.parametrize(
    ("before", "after"), [("workspace-write", "read-only"), ("off", "workspace-write")]
)
def test_a_terminal_from_a_looser_mode_takes_no_input(shared_machine, before, after):
    machine = shared_machine
    steps = [
        terminal("open", command="echo ready; cat", pattern="ready"),
        "Open.",
        terminal("type", text="refused\n"),
        terminal("keys", keys=["Enter"]),
        terminal("read"),
        terminal("open", command="cat", timeout=0),
        "Tightened.",
        terminal("type", id="t2", text="stricter\n", pattern="stricter"),
        terminal("type", id="t1", text="allowed\n", pattern="allowed"),
        terminal("close", id="t2"),
        "Loosened.",
        terminal("close", id="t1"),
        "Closed.",
    ]
    model = machine.model(steps)
    machine.outlast("run", "--name", before, "--sandbox", before, "open")
    for mode in (after, before, after):
        machine.outlast("run", "-r", before, "--sandbox", mode, "go on")
    _, typed, pressed, read, _, stricter, allowed, _, closed = model.requests[-1].results
    assert typed == pressed and f"({before}), and the session is now {after}" in typed
    assert "ready" in read and "stricter" in stricter and "It was closed" in closed
    assert "allowed" in allowed and "refused" not in allowed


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


@posix_only
def test_a_password_is_asked_for_in_the_list_and_stored_nowhere(shared_machine):
    machine, terminals = shared_machine, Terminals(shared_machine.home)
    command = """python -c 'import getpass; print("length", len(getpass.getpass()))'"""
    model = machine.model([terminal("open", command=command, pattern="Password"), "Asked.", "Ok."])
    machine.outlast("run", "work")
    (asking,) = [each["id"] for each in terminals.list() if each["command"] == command]
    assert re.search(f"{asking} +waiting for input", machine.outlast("term", "ls").stdout)
    machine.outlast("term", "send", asking, input="hunter2\n")
    request = model.wait_for_requests(3)
    assert "length 7" in request.last.text
    assert b"hunter2" not in request.body
    assert not files_holding("hunter2", machine.home.path, machine.home.work)


def test_the_term_command_from_new_to_kill(shared_machine):
    machine, terminals = shared_machine, Terminals(shared_machine.home)
    opened = machine.outlast("term", "new", "--detach", "--", *REPL.split()).stdout.split()[0]
    assert opened in machine.outlast("term", "ls").stdout
    machine.outlast("term", "send", opened, "--no-enter", "print(6")
    machine.outlast("term", "send", opened[:6], "*", "7)")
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
    for options in ([], ["--sandbox", "off"]):
        failure = machine.outlast("term", "new", "-d", *options, "--", "no-such", code=2)
        assert "no-such" in failure.stderr
