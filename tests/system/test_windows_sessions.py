"""What a user of Windows meets, through the installed command."""

import os
import sys

import pytest
from support.machine import COMMAND, wait_for

from outlast.client.terminals import Terminals
from outlast.testing import call

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="these are Windows' own cases")


@pytest.fixture
def reconfigured(shared_machine):
    """The shared machine, for a test that changes its configuration."""
    yield shared_machine
    shared_machine.configure('[sandbox]\nmode = "off"\n')


def wait_until_shown(terminals, terminal, text):
    def is_shown():
        screen = terminals.read(terminal)
        assert screen["running"], screen["text"]
        return text in screen["text"]

    wait_for(is_shown)


def run_task(machine, script, *options, **how):
    model = machine.model([*script, "Done: █😀"])
    done = machine.outlast("run", "go", *options, **how)
    assert done.stdout == "Done: █😀\n"
    return model.requests[-1]


def test_text_survives_code_page_936_and_a_redirected_answer_survives_1252(shared_machine):
    shared_machine.write("chinese.py", "print('中文█😀')")
    shared_machine.write("cp.py", "import ctypes; ctypes.windll.kernel32.SetConsoleOutputCP(936)")
    shared_machine.write("raw.py", "import os; os.write(1, 'a 中文 z'.encode('cp936'))")
    commands = ["python cp.py", "echo 中文", "python chinese.py", "python raw.py"]
    script = [call("shell", command=command) for command in commands]
    request = run_task(shared_machine, script, env={"PYTHONIOENCODING": None})
    _, echoed, printed, raw = (result.strip() for result in request.results)
    assert (echoed, printed) == ("中文", "中文█😀")
    assert raw.startswith("a ") and raw.endswith(" z")


def test_the_model_is_told_its_shell_and_quotes_and_codes_survive(reconfigured):
    machine = reconfigured
    path = os.environ.get("OUTLAST_TEST_SHELLS", "") + ";" + machine.env["PATH"]
    commands = ["echo a && echo b", """python -c 'print("a b")'""", "python -c 'exit(3)'"]
    script = [call("shell", command=command) for command in commands]
    machine.configure('shell = "pwsh"\n[sandbox]\nmode = "off"\n')
    request = run_task(machine, script, env={"PATH": path})
    assert b"PowerShell 7" in request.body
    chained, quoted, failed = request.results
    assert (chained.split(), quoted.strip()) == (["a", "b"], "a b")
    assert "code 3" in failed


@pytest.mark.parametrize("way", ["spellings", "junction"])
def test_every_spelling_is_one_file_for_policy_versions_and_history(shared_machine, way):
    folder = shared_machine.folder / way / "T"
    folder.mkdir(parents=True)
    path = folder / "a.txt"
    path.write_bytes(b"0\n")
    if way == "junction":
        import _winapi

        _winapi.CreateJunction(str(folder), str(folder.with_name("J")))
        spellings = [str(folder.with_name("J") / "a.txt")]
    else:
        spellings = [path.as_posix().swapcase(), f"\\\\?\\{path}", "A.TXT"]
    script = [call("read", path=str(path))]
    script += [call("write", path=spelling, content=f"{spelling}\n") for spelling in spellings]
    script += [call("write", path=name, content="x") for name in ("nul", "a.txt:x", "..\\out")]
    *_, device, stream, outside = run_task(
        shared_machine, script, "--name", way, cwd=folder
    ).results
    assert ("device" in device, "stream" in stream, "outside" in outside) == (True, True, True)
    assert os.listdir(folder) == ["a.txt"]
    assert path.read_text(encoding="utf-8") == f"{spellings[-1]}\n"
    patch = shared_machine.outlast("diff", way, "--patch").stdout
    assert [line for line in patch.splitlines() if line.startswith("+++")] == ["+++ b/a.txt"]
    shared_machine.outlast("undo", way, "--yes")
    assert path.read_bytes() == b"0\n"


@pytest.mark.parametrize("separator", ["/", "\\"], ids=["slash", "backslash"])
def test_a_nested_working_folder_is_accepted_with_either_separator(shared_machine, separator):
    shared_machine.write("sub/deep/here.txt", "found")
    script = [call("read", path="here.txt"), call("shell", command="type here.txt")]
    shared_machine.outlast("exec", "--", "cmd", "/c", "exit")  # the outer workspace is open
    results = run_task(shared_machine, script, "-C", f"sub{separator}deep").results
    assert ["found" in result for result in results] == [True, True]


def test_with_no_sandbox_a_command_waits_for_approval_before_any_intent(reconfigured):
    machine = reconfigured
    machine.configure("[sandbox]")  # the defaults
    machine.write("effect.py", "open('ran', 'w')")
    machine.model([call("shell", command="python effect.py"), "Done."])
    machine.outlast("run", "--name", "one", "go", code=3)
    assert not machine.events("one", "intent")
    assert not (machine.project / "ran").exists()
    machine.outlast("approve", "one")
    machine.outlast("wait", "one")
    assert (machine.project / "ran").exists()


def test_by_default_instructions_are_read_and_file_tools_need_no_approval(reconfigured):
    machine = reconfigured
    machine.configure("[sandbox]")
    machine.write("default/AGENTS.md", "THE RULE\r\n")
    machine.write("default/a.txt", "old\r\n")
    script = [call("read", path="a.txt"), call("edit", path="a.txt", old="old", new="new")]
    script += [
        call("search", pattern="new"),
        call("write", path=str(machine.user / "x"), content=""),
    ]
    request = run_task(machine, script, "-C", "default")
    assert b"THE RULE" in request.body
    assert machine.read("default/a.txt") == "new\r\n"
    assert "a.txt" in request.results[2]
    assert not (machine.user / "x").exists()


def test_check_runs_as_an_ordinary_command_and_says_so(shared_machine):
    [result] = run_task(shared_machine, [call("check", command='python -c "print(6 * 7)"')]).results
    assert "42" in result and "not isolated" in result.lower()


def test_asking_for_a_sandbox_is_refused_with_the_ways_on(reconfigured):
    machine = reconfigured
    machine.configure('[sandbox]\nbackend = "bubblewrap"\n')
    model = machine.model(["Never."])
    refusal = machine.outlast("run", "go", code=1).stderr
    assert "--sandbox off" in refusal and "approvals" in refusal
    assert not model.requests


def test_a_person_attaches_from_a_console_types_and_detaches(shared_machine):
    terminals = Terminals(shared_machine.home)

    def new(*argv):
        return shared_machine.outlast("term", "new", "--detach", "--", *argv).stdout.strip()

    shared_machine.write("echo.py", "while True: print('got', input('ready>').upper())")
    inner = new("python", "echo.py")
    wait_until_shown(terminals, inner, "ready>")
    window = new(*COMMAND, "term", "attach", inner)  # a second terminal is the person's console
    wait_until_shown(terminals, window, "ready>")
    terminals.send(window, "héllo\n")
    wait_until_shown(terminals, window, "got HÉLLO")
    terminals.send(window, "\x1c")
    assert wait_for(lambda: terminals.read(window)["exit"])["code"] == 0
    assert terminals.read(inner)["running"]
    terminals.kill(inner)


def test_the_chat_answers_in_a_console(shared_machine):
    model = shared_machine.model(["Forty-two."])
    terminals = Terminals(shared_machine.home)
    # A terminal is given no keys, so this hands the chat its own.
    shared_machine.write(
        "chat.py",
        f"import os; os.environ.update({model.env('chat')!r})\n"
        "from outlast.cli.main import main; main()",
    )
    shared_machine.outlast("host", "start")
    chat = terminals.open(
        ["python", "chat.py"], folder=str(shared_machine.project), env=shared_machine.env
    )
    wait_until_shown(terminals, chat, "›")
    drawn_bytes = terminals.read(chat, quiet_s=0.5, timeout_s=30)["output_bytes"]
    terminals.send(chat, "héllo")
    # An Enter that arrives with the text would be taken for part of a paste.
    terminals.read(chat, after=drawn_bytes, quiet_s=0.3, timeout_s=30)
    terminals.send(chat, keys=["Enter"])
    wait_until_shown(terminals, chat, "Forty-two.")
    assert model.requests[0].task == "héllo"
    terminals.kill(chat)
