"""What `check` costs beside `shell`, in the default sandbox: `python benchmarks/check.py`.

A step is the time from the end of one model reply to the arrival of the next request.
"""

import itertools
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.machine import Machine

from outlast.testing import call

SIZES, FILES_A_FOLDER, REPEATS = (5_000, 50_000), 50, 20
SHOW = "cat src/0/0.py"


def measure(sizes=SIZES):
    """Each figure by a name that ends in its unit. Times are medians, but for the first call's."""
    figures = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            machine = Machine(Path(folder))
            try:
                _make_project(machine, size)
                found = _steps(machine)
            finally:
                machine.close()
        figures |= {f"{name}_{size}_files_ms": round(ms, 1) for name, ms in found.items()}
    return figures


def _make_project(machine, size):
    machine.write(".gitignore", "node_modules/\ndist/\n")
    machine.write("src/0/0.py", "version = 0\n")
    for number in range(1, size):
        machine.write(f"src/{number // FILES_A_FOLDER}/{number}.py", f"n = {number % 500}\n" * 40)
    for number in range(1_500):
        machine.write(f"node_modules/{number // FILES_A_FOLDER}/{number}.js", "")
    for number in range(20):
        machine.write(f"dist/{number}.js", "")
    machine.git("init")
    machine.git("add", ".")
    machine.git("-c", "gc.auto=0", "commit", "-qm", "first")


def _steps(machine):
    # Each is a name for its time, a call, and what the result must hold.
    shell, check = call("shell", command=SHOW), call("check", command=f"{SHOW} && touch litter")
    steps = [
        ("", call("read", path="src/0/0.py"), "version = 0"),
        ("", shell, "version = 0"),  # it waits for the workspace's first import
        *[("shell", shell, "version = 0")] * REPEATS,
        ("first_check", check, "version = 0"),
        *[("check", check, "version = 0")] * REPEATS,
    ]
    for number in range(REPEATS):
        old, new = f"version = {number}\n", f"version = {number + 1}\n"
        steps.append(("", call("edit", path="src/0/0.py", old=old, new=new), ""))
        steps.append(("check_after_an_edit", check, new))
    model = machine.model([*(step[1] for step in steps), "done"])
    machine.spawn("run", "go").communicate(timeout=600)
    assert not (machine.project / "litter").exists()

    times_ms = {}
    pairs = itertools.pairwise(model.requests)
    for (name, _, expected), (before, after) in zip(steps, pairs, strict=True):
        assert expected in after.last.text + "\n", after.last.text
        times_ms.setdefault(name, []).append((after.arrived_s - before.replied_s) * 1000)
    return {name: statistics.median(each) for name, each in times_ms.items() if name}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
