"""The demo's project, and what its scripted model says."""

from outlast.testing import Request, Scripted, call

CALC = """\
def add(a, b):
    return a - b


def negate(a):
    return -a


def multiply(a, b):
    return a + b
"""
TESTS = """\
import os
import time

from calc import add, multiply

with open("runs.log", "a") as log:
    log.write("ran\\n")
while not os.path.exists("killed"):  # a slow test, so that the kill lands inside it
    time.sleep(0.02)
assert add(2, 3) == 5
assert multiply(2, 3) == 6
print("2 tests passed")
"""
FILES = {"calc.py": CALC, "test_calc.py": TESTS, ".gitignore": "__pycache__/\nkilled\nruns.log\n"}
TASKS = {"bob": "Fix multiply once alice has fixed add", "alice": "Fix add, then run the tests"}


def script(python: str, request: Request) -> Scripted:
    bob: list[Scripted] = [
        call("read", path="calc.py"),
        call("team", action="wait"),
        # The whole file, from a copy that lacks alice's fix.
        call("write", path="calc.py", content=CALC.replace("a + b", "a * b")),
        call("send", to="alice", text="multiply is fixed. Do the tests pass?", wait=True),
        "multiply is fixed.",
    ]
    alice: list[Scripted] = [
        call("read", path="calc.py"),
        call("edit", path="calc.py", old="a - b", new="a + b"),
        call("send", to="bob", text="add is fixed. Your turn.", wait=True),
        call("shell", command=f"{python} test_calc.py"),
        call("send", to="bob", text=f"The tests say: {request.last.text.strip()}"),
        "add is fixed, and the tests have run.",
    ]
    return (bob if request.task == TASKS["bob"] else alice)[request.step]
