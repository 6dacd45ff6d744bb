import os
import random
import shutil
import subprocess

import pytest

from outlast.sandbox.compound import split, uncovered


def asks(command, *remembered, prefixes=(), shell="bash"):
    rules = [part for earlier in remembered for part in uncovered(earlier, shell, (), ())]
    return bool(uncovered(command, shell, rules, prefixes))


@pytest.mark.parametrize(
    "command",
    ["git status", "rm -r ./t1", "rm  -r   ./t1 ;git status", "git status ||\trm -r ./t1\n"],
)
def test_each_part_of_a_compound_command_is_remembered(command):
    assert not asks(command, "git status && rm -r ./t1")


@pytest.mark.parametrize(
    "command",
    [
        "rm -r ./t2",
        "rm -r ./t1 ./t2",
        "git status && rm -r ./t2",
        "git status & rm -r ./t2",
        "git status $(rm -r ./t2)",
        "git status `rm -r ./t2`",
        "git status > ./t2",
        "git status | rm -r ./t1",
        "cd .. && rm -r ./t1",
        "GIT_DIR=x git status",
        "git status # && \nrm -r ./t2",
        "git status &&",
        "git status\rrm -r ./t2",
        "git\u00a0status",
        "",
    ],
)
def test_anything_else_is_asked_again(command):
    assert asks(command, "git status && rm -r ./t1")


def test_parts_whose_meaning_depends_on_their_neighbours_are_not_reused():
    assert not asks("cd build && rm -r *", "cd build && rm -r *")
    assert asks("rm -r *", "cd build && rm -r *")
    assert asks("cat notes | sh", "cat notes | wc", "echo true | sh")
    assert asks("rm a; git status", "rm a", "git status", shell="cmd")


def test_a_prefix_covers_arguments_and_nothing_more():
    prefixes = ["npm test"]
    assert not asks("npm test -- 'a b' 2>&1 && npm test", prefixes=prefixes)
    for command in ("npm testify", "npm test > x", "npm test | sh", "npm test $(x)", "npm test; x"):
        assert asks(command, prefixes=prefixes)


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="bash is the oracle")
def test_bash_runs_exactly_the_commands_that_were_split(tmp_path):
    """No program is on PATH: bash only reports what it would have run."""
    pieces = ["a", "b", " c", " ", " ", ";", "&&", "\n", "'x;y'", '"p&&q"', " -r"] * 4
    pieces += ["'", '"', "\\", "$(a)", "`b`", "&", "#", "(", ")", "{", "\r", "$", "!", "=", "\t"]
    generator, cases = random.Random(6), {}
    for _ in range(20_000):
        command = "".join(generator.choices(pieces, k=generator.randint(1, 9)))
        if (parts := split(command, "bash")) and len(parts) > 1 and len(cases) < 150:
            cases[command] = parts
    assert len(cases) == 150

    def reported(commands):
        handler = 'command_not_found_handle() { printf "<%s>" "$@"; echo; }\n'
        script = handler + "".join(f"{command}\necho --\n" for command in commands)
        bash = [shutil.which("bash"), "-c", script]
        env = {"PATH": str(tmp_path)}
        return subprocess.run(bash, env=env, cwd=tmp_path, capture_output=True, check=True).stdout

    if b"<a>" not in reported(["a"]):
        pytest.skip("this bash is older than command_not_found_handle")
    whole = reported(cases)
    assert whole == reported("\n".join(parts) for parts in cases.values())
    assert whole.count(b">\n") == sum(map(len, cases.values()))
