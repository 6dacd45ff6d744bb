"""`outlast term` in a real terminal, which tmux provides."""

import shlex
import shutil
import subprocess

import pytest
from support.machine import COMMAND, wait_for

from outlast.client.terminals import Terminals

pytestmark = pytest.mark.skipif(
    not (shutil.which("tmux") and shutil.which("vim")), reason="it needs tmux and vim"
)


@pytest.fixture
def tmux(machine, tmp_path_factory):
    socket = tmp_path_factory.mktemp("t") / "s"

    def run(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", socket, *words]
        done = subprocess.run(command, env=machine.env, cwd=machine.project, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    yield run
    run("kill-server")


def test_vim_and_a_repl_survive_a_host_kill_and_a_refresh(machine, tmux):
    def window(name, *words):
        line = f'{shlex.join([*COMMAND, "term", *words])}; echo "left with $?"; exec cat'
        tmux("new-session", "-d", "-s", name, "-x", "80", "-y", "20", "sh", "-c", line)

    def shown(name, text=""):
        return wait_for(lambda: text in (pane := tmux("capture-pane", "-pet", name)) and pane, 30)

    def modes(name):
        flags = "#{alternate_on} #{keypad_cursor_flag} #{cursor_x},#{cursor_y}"
        return tmux("display", "-pt", name, flags).split()

    def press(name, *keys):
        tmux("send-keys", "-t", name, *keys)

    window("vim", "new", "--", "vim", "-u", "NONE", "-i", "NONE", "-n", "-N", "notes.txt")
    window("repl", "new", "--", "python", "-q")
    shown("vim", "notes.txt"), shown("repl", ">>>")
    press("vim", "ibefore")
    press("repl", "x = 40", "Enter")
    shown("vim", "before")

    machine.kill_host()
    press("vim", " killed")
    press("repl", "x += 1", "Enter")
    machine.outlast("host", "refresh")
    press("vim", " refreshed é")
    press("repl", "print('x is', x + 1)", "Enter")
    shown("vim", "before killed refreshed é"), shown("repl", "x is 42")

    (vim,) = [each["id"] for each in Terminals(machine.home).list() if "vim" in each["command"]]
    window("second", "attach", vim)
    assert shown("second", "-- INSERT --").splitlines()[:-1] == shown("vim").splitlines()[:-1]
    wait_for(lambda: modes("second") == modes("vim") == ["1", "1", "25,0"])

    press("vim", "C-\\")
    shown("vim", "left with 0")
    assert modes("vim")[:2] == ["0", "0"]
    tmux("resize-window", "-t", "second", "-x", "70", "-y", "15")
    wait_for(lambda: Terminals(machine.home).read(vim)["columns"] == 70)
    press("second", "Escape", ":wq", "Enter")
    shown("second", "left with 0")
    assert machine.read("notes.txt") == "before killed refreshed é\n"
    press("repl", "exit(3)", "Enter")
    shown("repl", "left with 3")
