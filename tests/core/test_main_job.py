import json
import os

import pytest
from support.machine import wait_for

from outlast.testing import WIRES, call, raw_call

FIX = [
    call("read", path="calc.py"),
    call("edit", path="calc.py", old="a - b", new="a + b"),
    call("shell", command="python check.py"),
]


def project_with_a_bug(machine):
    machine.write("calc.py", "def add(a, b):\n    return a - b\n")
    machine.write("check.py", "from calc import add\nprint('sum is', add(2, 3))\n")


@pytest.mark.parametrize("wire", WIRES)
def test_a_task_reads_edits_and_runs(machine, wire):
    project_with_a_bug(machine)
    model = machine.model([*FIX, "Fixed: █😀"], wire)
    done = machine.outlast("run", "fix add")
    assert done.stdout == "Fixed: █😀\n"
    assert "edit calc.py" in done.stderr
    assert machine.read("calc.py") == "def add(a, b):\n    return a + b\n"
    assert model.requests[-1].results[-1].strip() == "sum is 5"
    assert not model.rejections
    assert len(model.requests[0].body) < 10_000


def test_json_prints_numbered_events_and_log_repeats_them(machine):
    project_with_a_bug(machine)
    machine.model([FIX[0], "Seen."])
    live = machine.outlast("run", "--json", "--name", "one", "look").stdout.splitlines()
    events = list(map(json.loads, live))
    assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
    assert events[-1]["type"] == "turn_ended" and events[-1]["text"] == "Seen."
    assert machine.outlast("log", "one", "--json").stdout.splitlines() == live
    assert "read calc.py" in machine.outlast("log", events[0]["session"][:5]).stdout
    assert "## User\n\nlook" in machine.outlast("log", "one", "--markdown").stdout
    assert machine.outlast("attach", "one").stdout == "Seen.\n"


def test_piped_input_joins_the_task_and_continue_keeps_the_context(machine):
    model = machine.model(["First.", "Second."])
    machine.outlast("run", "explain", input="a traceback\n")
    assert model.requests[0].task == "explain\n\na traceback"
    assert machine.outlast("run", "-c", "and then?").stdout == "Second.\n"
    assert len(machine.json("ls")) == 1
    assert [found["excerpt"] for found in machine.json("ls", "-s", "TRACEBACK")] == [
        "explain a traceback"
    ]
    assert machine.json("ls", "-s", "absent") == []


def test_detach_wait_and_a_killed_client_cancel_nothing(machine):
    machine.model([call("shell", command=machine.gated_command()), "Done."])
    client = machine.spawn("run", "--name", "one", "go")
    wait_for(lambda: machine.read("effect.count"))
    client.kill()
    assert "working" in machine.outlast("ls").stdout
    assert "still at work" in machine.outlast("wait", "one", "--timeout", "0.1", code=1).stderr
    machine.write("effect.go", "")
    assert machine.outlast("wait", "one").stdout == "Done.\n"
    detached = machine.outlast("run", "--detach", "again").stdout.strip()
    assert machine.outlast("wait", detached).stdout == "Done.\n"


def test_mistakes_name_the_next_step(machine):
    assert "OUTLAST_MODEL=" in machine.outlast("run", "hi", code=2).stderr
    assert "ANTHROPIC_API_KEY" in machine.outlast("run", "hi", "-m", "anthropic:x", code=2).stderr
    machine.model(["Hello."])
    for arguments, words in [
        (["run"], "no task"),
        (["run", "-c", "hi"], "Leave out --continue"),
        (["run", "-C", "absent", "hi"], "not a folder"),
        (["run", "--name", "a/b", "hi"], "cannot name a session"),
        (["log", "nobody"], "outlast ls"),
        (["lss"], "outlast ls"),
        (["wait", "one", "--timeout", "inf"], "number of seconds"),
        (["exec", "--timeout", "0", "--", "true"], "--timeout: it must be above 0"),
        (["exec", "--key", "", "--", "true"], "--key: a key has"),
        (["fork", "one", "--step", "-1"], "--step/--at: '-1' is not a step"),
    ]:
        assert words in machine.outlast(*arguments, code=2).stderr
    assert "contains Outlast's home" in machine.outlast("run", "-C", "..", "hi", code=1).stderr
    assert machine.json("ls", "--all") == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_or_closed_output_is_no_traceback(machine):
    machine.model(["Hello."])
    with open("/dev/full", "wb") as full:
        for arguments in (["run", "hi"], ["ls", "--help"], ["exec", "--", "yes"]):
            stderr = machine.outlast(*arguments, stdout=full, code=1).stderr
            assert stderr.endswith("outlast: Cannot write the output: No space left on device.\n")
        machine.outlast("lss", stderr=full, code=2)
    closed = machine.outlast("ls", preexec_fn=lambda: os.close(1))
    assert closed.stderr == ""
    assert machine.outlast("ls", preexec_fn=lambda: [os.close(0), os.close(2)]).stdout


def test_bad_calls_get_results_that_say_what_to_do(machine):
    calls = [call("teleport"), raw_call("read", '{"path": '), call("shell", cmd="ls")]
    model = machine.model([calls, "Sorry."])
    machine.outlast("run", "go")
    unknown, broken, misnamed = model.requests[-1].results
    assert "Use one of: read" in unknown
    assert "Call read again" in broken
    assert "`cmd`" in misnamed and "command" in misnamed


def test_output_cannot_drive_the_terminal(machine):
    machine.write("loud.py", r"print('\x1b]0;title\x07\x1b[2Jplain')")
    machine.model([["\x1b[31mred", call("shell", command="python loud.py")], "Done."])
    progress = machine.outlast("run", "--name", "one", "go\x1b[2J").stderr
    for text in (progress, machine.outlast("log", "one").stdout, machine.outlast("ls").stdout):
        assert "\x1b" not in text
    assert "plain" in progress


def test_exec_passes_streams_and_code_and_runs_once_per_key(machine):
    machine.write(
        "once.py",
        "import sys\nopen('count', 'a').write('x')\nprint(sys.stdin.read().upper())\n"
        "print('oops', file=sys.stderr)\nsys.exit(7)\n",
    )
    command = ("exec", "--key", "k", "--", "python", "once.py")
    for _ in range(2):
        done = machine.outlast(*command, input="hi", code=7)
        assert (done.stdout, done.stderr) == ("HI\n", "oops\n")
        machine.kill_host(and_keeper=True)
    assert machine.read("count") == "x"
    other = machine.outlast("exec", "--key", "k", "--", "python", "-V", code=1)
    assert "another command" in other.stderr
    assert machine.outlast("exec", "--", "no-such-program", code=None).returncode != 0
    as_json = machine.outlast("exec", "--json", "--", "python", "-c", "print(1)")
    assert json.loads(as_json.stdout)["stdout"].strip() == "1"
    assert machine.json("ls") == []


def test_a_closed_output_ends_an_exec_unless_it_has_a_key(machine):
    machine.write(
        "chatty.py",
        "import os, time\n"
        "while not os.path.exists('go'): print('y', flush=True); time.sleep(0.01)\n"
        "raise SystemExit(7)\n",
    )

    def read_one_line(*options):
        client = machine.spawn("exec", *options, "--", "python", "chatty.py")
        client.stdout.readline()
        client.stdout.close()
        return client

    client = read_one_line()
    assert (client.wait(), client.stderr.read()) == (1, "")
    assert machine.json("ls") == []
    client = read_one_line("--key", "k")
    assert "runs on" in client.stderr.readline()
    machine.write("go", "")
    assert client.wait() == 7


def test_wait_gives_an_execs_outcome_and_send_is_refused(machine):
    def abandoned(name):
        client = machine.spawn("exec", "--", *machine.gated_command(name, 7).split())
        client.stdout.readline()
        client.kill()
        (info,) = machine.json("ls")
        return info["name"]

    failing = abandoned("a")
    assert "no model" in machine.outlast("send", failing, "hi", code=2).stderr
    assert "still at work" in machine.outlast("wait", failing, "--timeout", 0.1, code=1).stderr
    waiting = machine.spawn("wait", failing)
    machine.write("a.go", "")
    assert waiting.communicate()[0] == "began a\nfinished a\n" and waiting.returncode == 7
    assert machine.json("wait", failing, code=7)["exit_code"] == 7

    stopped = abandoned("b")
    machine.outlast("stop", stopped)
    ended = machine.outlast("wait", stopped, code=None)
    assert ended.returncode and ended.stdout == "began b\n" and "exit code" in ended.stderr

    machine.outlast("term", "new", "--detach", "--", "python", "-i")
    (terminal,) = machine.json("ls")
    assert "outlast term" in machine.outlast("wait", terminal["name"], code=2).stderr
