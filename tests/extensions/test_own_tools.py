import os
from pathlib import Path

import pytest
from support.machine import HAS_SANDBOX, needs_sandbox, wait_for

from outlast.extensions import tool
from outlast.testing import call

TOOLS = '''
import dataclasses, os, subprocess, sys, time
from pathlib import Path
from typing import Literal
from outlast.extensions import ToolError, tool

print("noise on import")

@dataclasses.dataclass
class Point:
    x: int

@tool
async def shift(points: list[Point], unit: Literal["m", "km"] = "m", to: Path = Path(".")) -> dict:
    """Shift some points.

    Args:
        points: What to shift.
    """
    subprocess.run([sys.executable, "-c", "print(input())"], stderr=subprocess.DEVNULL)
    return {"points": [Point(point.x + 1) for point in points], "unit": unit, "to": to.name}

@tool
def fail(how: str) -> None:
    "Fail."
    if how == "politely":
        raise ToolError("Try another.")
    if how == "fatally":
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        os._exit(7)
    1 / 0

@tool(timeout_s=0.2)
def stall() -> None:
    "Never end."
    while True:
        pass

@tool
def write(path: Path) -> None:
    "Has the name of a built-in tool."

@tool
def untyped(a):
    "Has no types."

@tool
def touch(path: Path) -> None:
    "Make a file."
    path.touch()

@tool
def wander():
    "Change folder, and yield."
    os.makedirs("inner", exist_ok=True)
    os.chdir("inner")
    yield os.path.basename(os.path.dirname(os.getcwd()))

def gated() -> str:
    "Count, then wait."
    with open("effect.count", "a") as file:
        file.write("x")
    while not os.path.exists("effect.go"):
        time.sleep(0.01)
    return "the real result"

@tool
def once() -> str:
    "Must not repeat."
    return gated()

@tool(recovery="repeat")
def again() -> str:
    "May repeat."
    return gated()
'''


@pytest.fixture
def machine(machine):
    machine.outlast("config", "set", "tools.modules", "tools.py")
    Path(machine.home.join("tools.py")).write_text(TOOLS, encoding="utf-8")
    return machine


def test_a_marked_function_stays_a_function():
    assert tool(recovery="repeat", name="twice")(lambda x: 2 * x)(2) == 4
    with pytest.raises(ValueError, match="park"):
        tool(recovery="retry")


def test_functions_become_tools_and_cannot_hurt_the_host(machine):
    outside = machine.user / "outside"
    steps = [call("shift", points=[{"x": 1}], to="a/b"), call("shift", points="no")]
    steps += [call("fail", how=how) for how in ("politely", "badly", "fatally")]
    steps += [call("stall"), call("touch", path=str(outside)), *[call("wander")] * 2]
    model = machine.model([*steps, "done"])
    machine.write(".outlast/config.toml", 'tools.disabled = ["ag*"]')
    done = machine.outlast("run", "go")

    specs = {each["function"]["name"]: each["function"] for each in model.requests[0].json["tools"]}
    assert specs["shift"]["description"] == "Shift some points."
    assert specs["shift"]["parameters"]["required"] == ["points"]
    assert specs["shift"]["parameters"]["properties"]["points"]["description"] == "What to shift."
    assert ("once" in specs, "again" in specs) == (True, False)
    assert "built-in" not in specs["write"]["description"]
    assert "write was left out" in done.stderr
    assert "untyped needs a type for `a`" in done.stderr

    shifted, bad, polite, raised, died, stalled, _, *wandered = model.requests[-1].results
    assert wandered == [f'["{machine.project.name}"]'] * 2
    assert shifted == '{"points":[{"x":2}],"unit":"m","to":"b"}'
    assert "Bad arguments" in bad
    assert polite.endswith("Try another.")
    assert "1 / 0" in raised
    assert "exited with code 7" in died
    assert "No answer came in 0.2 s" in stalled
    assert outside.exists() != HAS_SANDBOX


def test_an_installed_package_registers_by_entry_point(machine):
    machine.outlast("config", "unset", "tools.modules")
    machine.write("site/extra.py", TOOLS)
    machine.write("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    points = "[outlast.tools]\nfail = extra:fail\nbroken = absent\n"
    machine.write("site/extra-1.dist-info/entry_points.txt", points)
    model = machine.model([call("fail", how="politely"), "done"])
    path = os.pathsep.join(
        [str(machine.project / "site"), *filter(None, [os.getenv("PYTHONPATH")])]
    )
    done = machine.outlast("run", "go", env={"PYTHONPATH": path})
    assert "shift" not in model.requests[0].tools
    assert model.requests[-1].results[0].endswith("Try another.")
    assert "No module named 'absent'" in done.stderr


@pytest.mark.parametrize("name", ["once", "again"])
def test_a_result_is_adopted_after_a_host_kill(machine, name):
    model = machine.model([call(name), "done"])
    client = machine.spawn("run", "go")
    wait_for(lambda: machine.read("effect.count"))
    machine.kill_host()
    machine.write("effect.go", "")
    assert client.wait(60) == 0
    assert model.requests[-1].results == ["the real result"]
    assert machine.read("effect.count") == "x"


@pytest.mark.parametrize(("name", "code", "runs"), [("once", 3, "x"), ("again", 0, "xx")])
def test_a_lost_call_recovers_as_declared(machine, name, code, runs):
    machine.model([call(name), "done"])
    client = machine.spawn("run", "go")
    wait_for(lambda: machine.read("effect.count"))
    machine.kill_host(and_keeper=True)
    wait_for(lambda: client.poll() is not None or machine.read("effect.count") == "xx")
    machine.write("effect.go", "")
    assert client.wait(60) == code
    assert machine.read("effect.count") == runs


def test_an_interrupt_ends_a_running_function(machine):
    model = machine.model([call("once"), call("fail", how="politely"), "done"])
    machine.outlast("run", "go", "--name", "a", "--detach")
    wait_for(lambda: machine.read("effect.count"))
    machine.call("turn.interrupt", session="a")
    machine.call("turn.halted", session="a")
    machine.outlast("run", "-r", "a", "go on")
    interrupted, next_result = model.requests[-1].results
    assert "Interrupted" in interrupted
    assert next_result.endswith("Try another.")


@needs_sandbox
def test_a_server_started_earlier_cannot_write_once_the_session_is_read_only(machine):
    model = machine.model([call("touch", path="a"), "Made.", call("touch", path="b"), "Tried."])
    machine.outlast("run", "go")
    machine.outlast("run", "-c", "--sandbox", "read-only", "again")
    assert "Error" in model.requests[-1].results[-1]
    assert [(machine.project / name).exists() for name in "ab"] == [True, False]
