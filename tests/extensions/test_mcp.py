import json
import sys
from pathlib import Path

import psutil
import pytest
from support.machine import HAS_SANDBOX, files_holding, is_alive, kill, wait_for

from outlast.testing import call

SERVER = Path(__file__).with_name("sample_server.py")
TOKEN = "fake-token-0123456789"


def declare(machine, *args, own=True, **more):
    """The server's file is in the project, which every sandbox can read."""
    machine.write("server.py", SERVER.read_bytes())
    entry = {"command": sys.executable, "args": ["server.py", *args], **more}
    folder = Path(machine.home.path) if own else machine.project
    folder.mkdir(exist_ok=True)
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}), encoding="utf-8")


def tool(name, **arguments):
    return call(f"mcp__s__{name}", **arguments)


def servers_of(machine):
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.info["cwd"] == str(machine.project) and "server.py" in process.info["cmdline"]
    ]


def test_a_servers_tools_work_within_their_limits(machine):
    declare(machine, env={"GIVEN": "${WANTED_TOKEN}", "WRITTEN_KEY": "written-0123456789"})
    outside = machine.user / "outside.txt"
    steps = [tool("environment"), tool("write", path="made.txt"), tool("write", path=str(outside))]
    steps += [tool("flood"), tool("grow"), tool("grown"), tool("crash"), tool("pid"), "done"]
    model = machine.model(steps)
    machine.outlast(
        "run", "go", "--name", "a", env={"WANTED_TOKEN": TOKEN, "OTHER_TOKEN": "o" * 20}
    )

    environment, _, _, flood, _, grown, crash, pid = model.requests[-1].results
    assert "GIVEN=[redacted]" in environment
    assert "WRITTEN_KEY=[redacted]" in environment
    assert "_TOKEN" not in environment
    assert "OPENAI_API_KEY" not in environment
    assert model.requests[0].body.count(b"Mind the gap.") == 1
    assert outside.exists() != HAS_SANDBOX
    assert "+from the server" in machine.outlast("diff", "a").stdout
    assert (flood[0], flood[-1], len(flood) < 51_000) == ("A", "Z", True)
    assert grown == "grown done"
    assert "exited with code 1" in crash
    assert "out of cheese" in crash
    assert pid.split()[0].isdecimal()

    running = servers_of(machine)
    assert running
    machine.outlast("stop", "a")
    wait_for(lambda: not any(map(is_alive, running)))
    machine.outlast("host", "stop")
    assert not files_holding(TOKEN, machine.home.path)


def test_a_projects_server_starts_only_as_it_was_trusted(machine):
    declare(machine, "--count", "--stateless", own=False)
    model = machine.model(lambda request: "done")

    def is_offered():
        done = machine.outlast("run", "go")
        offered = "mcp__s__pid" in model.requests[-1].tools
        return offered, "outlast trust" in done.stderr

    assert is_offered() == (False, True)
    assert "server.py --count" in machine.outlast("trust", code=3).stdout
    assert machine.read("starts.count") == ""
    machine.outlast("trust", "--yes")
    assert is_offered() == (True, False)

    running = servers_of(machine)
    machine.outlast("trust", "--revoke")
    assert running
    wait_for(lambda: not any(map(is_alive, running)))
    machine.outlast("trust", "--yes")

    declare(machine, "--count", "--changed", own=False)
    assert is_offered() == (False, True)
    machine.outlast("trust", "--revoke")
    assert is_offered() == (False, False)
    assert machine.read("starts.count") == "x"


def test_the_question_of_trust_survives_a_crash(machine):
    declare(machine, own=False, env={"A": "${SOME_TOKEN}", "API_KEY": "written-0123456789"})
    model = machine.model([tool("pid"), "done"])
    env = machine.env | {"SOME_TOKEN": TOKEN}
    project = str(machine.project)
    machine.outlast("host", "start")
    machine.call("session.start", workspace=project, name="a", task="go", env=env, attended=True)
    (asked,) = wait_for(lambda: machine.events("a", "asked"))
    assert "is given your SOME_TOKEN" in asked["subject"]
    assert "0123456789" not in asked["subject"]
    machine.kill_host()
    machine.outlast("wait", "a", code=3)
    assert not model.requests
    machine.outlast("approve", "a")
    assert machine.outlast("wait", "a").stdout == "done\n"
    assert machine.json("trust")["servers"][0]["standing"] == "trusted"


def test_trust_alone_gives_a_projects_server_no_key_of_a_models(machine):
    declare(machine, own=False, env={"GIVEN": "${openai_api_key}"})
    model = machine.model(lambda request: "done")
    machine.outlast("trust", "--yes")
    assert "set mcp.s.secrets OPENAI_API_KEY" in machine.outlast("run", "go").stderr
    assert "mcp__s__pid" not in model.requests[-1].tools
    machine.outlast("config", "set", "mcp.s.secrets", "OPENAI_API_KEY")
    machine.outlast("trust", "--yes")
    machine.outlast("run", "go")
    assert "mcp__s__pid" in model.requests[-1].tools


def test_servers_that_cannot_start_are_named_and_the_task_goes_on(machine):
    python = {"command": sys.executable}
    servers = {
        "missing": {"command": "no-such-program --flag"},
        "dies": python | {"args": ["-c", "raise SystemExit('no database')"]},
        "silent": python | {"args": ["-c", "import time; time.sleep(600)"]},
        "remote": {"url": "${SOME_TOKEN}"},
        "unset": python | {"env": {"A": "${NOT_SET}"}},
        "exposed": python | {"args": ["${SOME_TOKEN}"]},
        "so; exposed": python | {"args": ["${some_token}"]},
    }
    machine.outlast("config", "set", "mcp.silent.start_timeout_s", "0.3")
    Path(machine.home.join("mcp.json")).write_text(json.dumps(servers), encoding="utf-8")
    machine.model(["done"])
    done = machine.outlast("run", "go", env={"SOME_TOKEN": TOKEN})
    assert done.stdout == "done\n"
    for cause in (
        'in "args"',
        "no database",
        "start_timeout_s",
        "NOT_SET is not",
        "command line",
        """set 'mcp."so; exposed".secrets' SOME_TOKEN""",
        "http://",
    ):
        assert cause in done.stderr


@pytest.mark.parametrize("victim", ["host", "keeper"])
def test_a_call_cut_by_a_crash_parks(machine, victim):
    declare(machine)
    model = machine.model([tool("pid"), tool("effect"), tool("pid"), "done"])
    client = machine.spawn("run", "go", "--name", "a")
    wait_for(lambda: machine.read("effect.count"))
    kill(machine.call("host.status")["pid" if victim == "host" else "keeper_pid"])
    assert client.wait(60) == 3
    machine.write("effect.go", "")
    machine.outlast("resolve", "a", "--done")
    machine.outlast("wait", "a")
    before, _, after = model.requests[-1].results
    assert machine.read("effect.count") == "x"
    assert (before == after) == (victim == "host")  # a server outlives the host, not the keeper


@pytest.mark.parametrize("victim", ["host", "keeper"])
def test_a_call_that_the_user_lets_repeat_repeats(machine, victim):
    declare(machine)
    machine.outlast("config", "set", "mcp.s.repeatable", "eff*")
    model = machine.model([tool("effect"), "done"])
    client = machine.spawn("run", "go")
    wait_for(lambda: machine.read("effect.count"))
    kill(machine.call("host.status")["pid" if victim == "host" else "keeper_pid"])
    if victim == "keeper":
        wait_for(lambda: machine.read("effect.count") == "xx")
    machine.write("effect.go", "")
    assert client.wait(60) == 0
    assert model.requests[-1].results == ["effect done"]
    assert machine.read("effect.count") == "xx"
