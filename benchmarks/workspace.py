"""What recording changes costs, and waiting for the lease: `python benchmarks/workspace.py`."""

import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.machine import Machine, wait_for

from outlast.client.connection import Connection
from outlast.testing import call

SIZES = (5_000, 50_000)
STEPS, REPEATS, FILES_A_REVIEW = 30, 5, 10

SESSIONS, STEPS_A_SESSION = 8, 40
HASTE = 50  # every delay below is divided by this, which leaves the shares as they are
THINKING_S = (2, 10)
# Each kind of call: its weight, and the range of seconds that its command takes.
MIX = {
    "read": (35, None),
    "search": (15, None),
    "edit": (25, None),
    "quick": (15, (0.02, 0.5)),  # git status, ls, a linter
    "tests": (10, (3, 15)),
}


def measure(sizes=SIZES):
    """Each figure by a name that ends in its unit. Times are medians."""
    figures = {}
    for size in sizes:
        with _repository(size) as machine:
            figures |= _steps(machine, size) | _reviews(machine, size)
            if size == sizes[0]:
                figures["lease_wait_tests_by_check_percent"] = _lease_share(machine, "check")
                figures["lease_wait_tests_by_shell_percent"] = _lease_share(machine, "shell")
    return {name: round(figure, 2) for name, figure in figures.items()}


def _path(number):
    return f"package{number // 500}/module{number // 20 % 25}/file{number}.py"


@contextlib.contextmanager
def _repository(size):
    """As a clone leaves it: one pack, and a clean checkout."""
    with tempfile.TemporaryDirectory() as folder:
        machine, dice = Machine(Path(folder)), random.Random(size)
        stream = ["commit refs/heads/main\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\n"]
        for number in range(size):
            body = (f"    value_{n} = 0x{dice.getrandbits(64):x}\n" for n in range(number % 80))
            text = "".join(("version = 0\n\n\ndef compute():\n", *body))
            stream.append(f"M 644 inline {_path(number)}\ndata {len(text)}\n{text}\n")
        try:
            machine.git("init", "-q")
            subprocess.run(
                ["git", "-c", "pack.compression=1", "fast-import", "--quiet", "--depth=0"],
                input="".join(stream).encode(),
                cwd=machine.project,
                env=machine.env,
                check=True,
            )
            machine.git("reset", "-q", "--hard")
            machine.outlast("host", "start")
            yield machine
        finally:
            machine.close()


def _steps(machine, size):
    """From the end of one reply to the next request, so each is a whole step."""
    kinds = {
        "read": lambda n: call("read", path=_path(n * 97)),
        "write": lambda n: call("write", path=f"package0/new{n}.py", content="made = 1\n" * 50),
        "edit": lambda n: call("edit", path=_path(n * 97), old="version = 0", new="version = 1"),
        "command": lambda n: call("shell", command="true"),
        "changing_command": lambda n: call("shell", command=f"echo {n} >> {_path(1)}"),
    }
    calls = [make(number) for make in kinds.values() for number in range(STEPS)]
    model = machine.model([call("shell", command="true"), *calls, "Done."])
    began_s = time.perf_counter()
    machine.outlast("run", "steps", "--name", "steps", "--sandbox", "off")
    assert len(machine.json("diff", "steps")["files"]) == 2 * STEPS + 1
    requests = model.requests
    first, *gaps = (
        (requests[n + 1].arrived_s - requests[n].replied_s) * 1e3 for n in range(len(calls) + 1)
    )
    machine.outlast("undo", "steps", "--yes")
    assert machine.git("status", "--short") == ""
    return {
        f"first_request_{size}_files_ms": (requests[0].arrived_s - began_s) * 1e3,
        f"first_import_{size}_files_ms": first,
    } | {
        f"{kind}_step_{size}_files_ms": statistics.median(gaps[place * STEPS :][:STEPS])
        for place, kind in enumerate(kinds)
    }


def _reviews(machine, size):
    """By the installed command, start-up included, for a session that edited ten files."""
    times = {"diff": [], "undo": [], "commit": []}

    def timed(*args):
        began_s = time.perf_counter()
        printed = machine.outlast(*args).stdout
        times[args[0]].append((time.perf_counter() - began_s) * 1e3)
        return printed

    for repeat in range(REPEATS):
        name, paths = f"review{repeat}", [_path(n * 97 + repeat) for n in range(FILES_A_REVIEW)]
        edits = [call("edit", path=path, old="version = 0", new="version = 2") for path in paths]
        machine.model([*edits, "Done."])
        machine.outlast("run", "edit", "--name", name, "--sandbox", "off")
        assert timed("diff", name).count("+version = 2") == len(paths)
        assert timed("undo", name).count("restored") == len(paths)
        machine.outlast("undo", name, "--redo")
        assert f"{len(paths)} files changed" in timed("commit", name, "-m", name)
    assert machine.git("status", "--short") == ""
    return {f"{name}_{size}_files_ms": statistics.median(each) for name, each in times.items()}


def _lease_share(machine, test_tool):
    """The part of their time that sessions in one folder wait, as `outlast ls` shows it."""

    def script(request):
        if request.step == STEPS_A_SESSION:
            return "Done."
        dice = random.Random(f"{request.task} {request.step}")
        time.sleep(dice.uniform(*THINKING_S) / HASTE)
        (kind,) = dice.choices(list(MIX), [weight for weight, _ in MIX.values()])
        path = _path(dice.randrange(1_000))
        if kind == "read":
            return call("read", path=path)
        if kind == "search":
            return call("search", pattern="version", path=path.rpartition("/")[0])
        if kind == "edit":
            return call("edit", path=path, old="\ndef ", new=f"\n# step {request.step}\ndef ")
        command = f"sleep {dice.uniform(*MIX[kind][1]) / HASTE:.4f}"
        return call(test_tool if kind == "tests" else "shell", command=command)

    machine.model(script)
    names = [f"{test_tool}{number}" for number in range(SESSIONS)]
    for number, name in enumerate(names):
        start = {"workspace": str(machine.project), "env": machine.env, "task": f"task {number}"}
        machine.call("session.start", name=name, model=machine.env["OUTLAST_MODEL"], **start)
    busy = waiting = 0
    with Connection(machine.home, start=False) as connection:

        def is_over():
            nonlocal busy, waiting
            time.sleep(0.02)
            infos = [connection.call("sessions.info", session=name) for name in names]
            at_work = [info for info in infos if not info["outcome"]]
            busy += len(at_work)
            waiting += sum("lease" in info["detail"] for info in at_work)
            return not at_work

        wait_for(is_over, timeout_s=600)
    for name in names:
        results = machine.events(name, "result")
        failures = [each["text"] for each in results if each.get("failed")]
        assert len(results) == STEPS_A_SESSION and not failures, (failures, machine.logs())
    return 100 * waiting / busy


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
