"""The programs in examples/, run as a user would run them."""

import subprocess
import sys
from pathlib import Path

from support.machine import needs_sandbox, wait_for

from outlast.testing import call

EXAMPLES = Path(__file__).parents[2] / "examples"


def start(place, name, *args):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    argv = [sys.executable, EXAMPLES / name, *args]
    return subprocess.Popen(argv, cwd=place.project, env=place.env, **pipes)


def finish(program, code=0):
    stdout, stderr = program.communicate(timeout=100)
    assert program.returncode == code, stderr
    return stdout, stderr


def crash_in_command(place, program):
    wait_for(lambda: place.read("effect.count") or program.poll() is not None)
    program.kill()
    assert program.communicate()[1] == ""
    place.write("effect.go", "")


def test_run_task_picks_its_session_up_after_its_own_crash(place):
    write = call("write", path="a.txt", content="new\n")
    model = place.model([call("shell", command=place.gated_command()), write, "Done."])
    crash_in_command(place, start(place, "run_task.py", "work"))
    printed = finish(start(place, "run_task.py", "work"))[0]
    assert printed.startswith("Done.\n") and "+new" in printed
    assert (place.read("effect.count"), len(model.requests)) == ("x", 3)


def test_until_it_passes_repeats_no_step_after_a_crash(place):
    place.write("test.py", "open('runs', 'a').write('x')\nopen('needed.txt')\n")
    write = call("write", path="needed.txt", content="")
    model = place.model([call("shell", command=place.gated_command()), write, "Mended."])
    crash_in_command(place, start(place, "until_it_passes.py", "python", "test.py"))
    printed = finish(start(place, "until_it_passes.py", "python", "test.py"))[0]
    assert printed.splitlines() == ["Mended.", "It passes. Rounds of mending: 1."]
    assert "FileNotFoundError" in model.requests[0].task
    assert (place.read("runs"), len(model.requests)) == ("xx", 3)


def test_until_it_passes_undoes_what_did_not_help(place):
    place.model([call("write", path="useless.txt", content="x"), *["No luck."] * 3])
    printed = finish(start(place, "until_it_passes.py", "python", "-c", "exit(4)"), code=4)[0]
    assert "undone" in printed and not place.read("useless.txt")


@needs_sandbox
def test_review_in_parallel(place):
    def script(request):
        path = request.task.split()[1]
        return (
            f"It holds {request.results[0].split()[-1]}"
            if request.step
            else call("read", path=path)
        )

    place.model(script)
    place.write("a.py", "alpha\n")
    place.write("b.py", "beta\n")
    printed, progress = finish(start(place, "review_in_parallel.py", "a.py", "b.py"))
    assert printed == "## a.py\n\nIt holds alpha\n\n## b.py\n\nIt holds beta\n\n"
    assert sorted(progress.splitlines()) == ["a.py: read", "b.py: read"]
