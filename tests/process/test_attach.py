"""`outlast term` in a real terminal, which tmux provides."""

import shlex
import shutil
import subprocess

import pytest
from support.machine import COMMAND, wait_for

from outlast.client.keeper import keeper_status
from outlast.client.terminals import Terminals
from outlast.testing import call

pytestmark = pytest.mark.skipif(
    not (shutil.which("tmux") and shutil.which("vim")), reason="it needs tmux and vim"
)


class Tmux:
    def __init__(self, machine, socket):
        self._machine, self._socket = machine, socket

    def __call__(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *words]
        place = {"env": self._machine.env, "cwd": self._machine.project}
        done = subprocess.run(command, capture_output=True, **place)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def window(self, name, *words):
        line = f'{shlex.join([*COMMAND, "term", *words])}; echo "left with $?"; exec cat'
        self("new-session", "-d", "-s", name, "-x", "80", "-y", "20", "sh", "-c", line)

    def shown(self, name, text=""):
        return wait_for(lambda: text in (pane := self("capture-pane", "-pet", name)) and pane, 30)

    def modes(self, name):
        flags = "#{alternate_on} #{keypad_cursor_flag} #{cursor_x},#{cursor_y}"
        return self("display", "-pt", name, flags).split()

    def press(self, name, *keys):
        self("send-keys", "-t", name, *keys)


@pytest.fixture
def tmux(machine, tmp_path_factory):
    tmux = Tmux(machine, tmp_path_factory.mktemp("t") / "s")
    yield tmux
    tmux("kill-server")


def test_vim_and_a_repl_survive_a_host_kill_and_a_refresh(machine, tmux):
    window, shown, modes, press = tmux.window, tmux.shown, tmux.modes, tmux.press
    window("vim", "new", "--", "vim", "-u", "NONE", "-i", "NONE", "-n", "-N", "notes.txt")
    window("repl", "new", "--", "python", "-q")
    shown("vim", "notes.txt"), shown("repl", ">>>")
    press("vim", "ibefore")
    press("repl", "x = 40", "Enter")
    shown("vim", "before")

    killed = machine.kill_host()
    press("vim", " killed")
    press("repl", "x += 1", "Enter")
    shown("vim", "before killed")
    wait_for(lambda: keeper_status(machine.home)["has_host"])
    revived = machine.call("host.status")["pid"]
    machine.outlast("host", "refresh")
    assert len({killed, revived, machine.call("host.status")["pid"]}) == 3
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


def test_a_person_joins_an_agents_shell_through_a_flood_and_closes_the_window(machine, tmux):
    steps = [
        call("terminal", action="open", pattern="."),
        call("terminal", action="type", text="word=agent; echo set-$word\n", pattern="set-agent"),
        "Opened.",
        call("terminal", action="read"),
        "Read.",
    ]
    model = machine.model(steps)
    machine.outlast("run", "work")
    terminals = Terminals(machine.home)
    (shell,) = [each["id"] for each in terminals.list()]
    tmux.window("typist", "attach", shell)
    tmux.window("watcher", "attach")
    tmux.shown("typist", "set-agent"), tmux.shown("watcher", "set-agent")
    tmux.press("typist", "sh -c 'echo a$0; exec sleep 100' sleep", "Enter")
    tmux.shown("watcher", "asleep")
    tmux.press("typist", "C-z")
    tmux.shown("watcher", "Stopped")
    tmux.press("typist", "yes a line of a flood", "Enter")
    wait_for(lambda: terminals.read(shell)["output_bytes"] > 5_000_000)
    tmux.press("typist", "C-c")
    wait_for(lambda: terminals.read(shell, quiet_s=0.1, timeout_s=1)["settled"])
    tmux.press("typist", "echo person-and-$word", "Enter")
    tmux.shown("typist", "person-and-agent"), tmux.shown("watcher", "person-and-agent")
    tmux("kill-session", "-t", "typist")
    wait_for(lambda: terminals.read(shell)["viewers"] == 1)
    machine.outlast("run", "-c", "look")
    assert "person-and-agent" in model.requests[-1].results[-1]
    terminals.kill(shell)
    tmux.shown("watcher", f"[{shell} closed]")
