"""Each shell that is installed, run as the wrapper runs it. OUTLAST_TEST_SHELLS adds to PATH."""

import json
import os
import subprocess
import sys

import pytest

from outlast.errors import UsageError
from outlast.process.shells import choose_shell

WINDOWS = sys.platform == "win32"
SHELLS = ["pwsh", "powershell", "cmd", "git-bash"] if WINDOWS else ["bash", "sh", "zsh"]
windows_only = pytest.mark.skipif(not WINDOWS, reason="Windows' shells")

# A process can be only one wrapper, so the commands run in one of their own.
WRAPPER = """
import json, os, sys
from outlast.process.records import Launch
from outlast.process.trees import open_tree

tree, results = open_tree(), []
for argv in json.load(sys.stdin):
    try:
        tree.spawn(Launch("id", "owner", argv, os.getcwd(), dict(os.environ)), False, None)
    except OSError as error:
        results.append([None, str(error)])
        continue
    events = []
    while ("empty", None) not in events:
        events += tree.next_events(None)
    output = b"".join(data for kind, data in events if kind == "out")
    results.append([dict(events)["exit"], output.decode("utf-8", "replace").strip()])
json.dump(results, sys.stdout)
"""


@pytest.fixture
def env(tmp_path):
    folders = [os.path.dirname(sys.executable), os.environ.get("OUTLAST_TEST_SHELLS", "")]
    path = os.pathsep.join([*folders, os.environ["PATH"]])
    return {**os.environ, "PATH": path, "HOME": str(tmp_path)}


@pytest.fixture(params=SHELLS)
def shell(request, env):
    try:
        return choose_shell(request.param, env)
    except UsageError:
        pytest.skip(f"{request.param} is not installed")


@pytest.fixture
def run(env, tmp_path):
    def run(*argvs):
        output = subprocess.check_output(
            [sys.executable, "-c", WRAPPER],
            input=json.dumps(argvs).encode(),
            env=env,
            cwd=tmp_path,
            creationflags=subprocess.CREATE_NO_WINDOW if WINDOWS else 0,
        )
        return [tuple(result) for result in json.loads(output)]

    return run


def test_the_code_of_the_last_program_is_the_shells(shell, run):
    assert run(shell.argv('python -c "raise SystemExit(3)"')) == [(3, "")]


def test_a_missing_program_fails_and_is_named(shell, run):
    [(code, output)] = run(shell.argv("-no-such-program"))
    assert code not in (0, None)
    assert "-no-such-program" in output


def test_quotes_and_backslashes_survive(shell, run):
    if shell.name.startswith("cmd"):
        command = r'''python -c "print('a  b', r'c\\d')"'''
    elif shell.name.startswith("Windows PowerShell"):
        assert '\\"' in shell.name
        command = r"""python -c 'print(\"a  b\", r\"c\\d\")'"""
    else:
        command = r"""python -c 'print("a  b", r"c\\d")'"""
    assert run(shell.argv(command)) == [(0, r"a  b c\\d")]


@pytest.mark.parametrize("shell", ["bash"], indirect=True)
def test_bash_reads_the_command_as_it_was_written(shell, run):
    command = r"""printf '%s|' "a  b" 'c\\d' \* '"' 中文""" + "\nprintf end; exit 3"
    [(code, output)] = run(shell.argv(command))
    assert (code, output.splitlines()[-1]) == (3, r'a  b|c\\d|*|"|中文|end')


def test_commands_chain_in_the_way_that_the_model_is_told(shell, run):
    joiner = ";" if "no &&" in shell.name else "&&"
    [(code, output)] = run(shell.argv(f"echo a {joiner} echo b"))
    assert (code, output.split()) == (0, ["a", "b"])


def test_output_is_utf_8_even_after_a_command_chose_code_page_936(shell, run):
    chinese = "import ctypes, sys; sys.exit(not ctypes.windll.kernel32.SetConsoleOutputCP(936))"
    results = run(
        [sys.executable, "-c", chinese if WINDOWS else ""],
        shell.argv("echo 中文█é"),
        shell.argv("""python -c "print('中文█😀')" """),
    )
    assert results == [(0, ""), (0, "中文█é"), (0, "中文█😀")]


def test_a_second_line_runs_or_the_command_is_refused(shell, run):
    [(code, output)] = run(shell.argv("echo a\necho b"))
    if shell.name.startswith("cmd"):
        assert code is None
        assert "first line" in output
    else:
        assert (code, output.split()) == (0, ["a", "b"])


@pytest.mark.skipif(WINDOWS, reason="POSIX start-up files")
def test_start_up_files_are_not_read(shell, run, tmp_path):
    for name in (".bashrc", ".bash_profile", ".profile", ".zshenv"):
        (tmp_path / name).write_text("echo start-up\n", encoding="utf-8")
    assert run(shell.argv("echo only")) == [(0, "only")]


def test_a_missing_choice_is_an_error_not_another_shell(env):
    with pytest.raises(UsageError, match=r"'no-such-shell'.*config set shell"):
        choose_shell("no-such-shell", env)


def test_the_working_folder_cannot_supply_the_shell(tmp_path, monkeypatch):
    for name in ("bash", "pwsh.exe"):
        (tmp_path / name).touch(0o755)
    monkeypatch.chdir(tmp_path)
    program = choose_shell(None, {"PATH": os.pathsep.join([".", ""])}).argv("x")[0]
    assert os.path.isabs(program)
    assert not program.startswith(str(tmp_path))


@windows_only
def test_powershell_7_then_windows_powershell_then_cmd_and_never_wsl(tmp_path):
    env = {"Path": ";".join(str(tmp_path / name) for name in ("System32", "Git/cmd"))}

    def install(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        return choose_shell(None, env).name

    assert install("System32/bash.exe").startswith("cmd")
    with pytest.raises(UsageError):
        choose_shell("git-bash", env)
    assert install("System32/powershell.exe").startswith("Windows PowerShell")
    assert install("System32/pwsh.exe") == "PowerShell 7"
    assert install("Git/cmd/git.exe") == install("Git/bin/bash.exe") == "PowerShell 7"
    assert (tmp_path / "Git/bin/bash.exe").samefile(choose_shell("bash", env).argv("x")[0])


@windows_only
@pytest.mark.parametrize(
    "args",
    [["a b", "", "x&echo y", "(z)|w", "C:\\a b\\"], ['say "hi" & exit'], ["%PATH%"]],
    ids=["operators", "quotes", "percent"],
)
def test_a_scripts_arguments_stay_text(run, tmp_path, args):
    script = '@python -c "import json, sys; print(json.dumps(sys.argv[1:]))" %*\n'
    (tmp_path / "show args.cmd").write_text(script, encoding="utf-8")
    assert run(["./show args", *args]) == [(0, json.dumps(args))]
