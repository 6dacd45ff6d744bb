import contextlib
import os
import shlex
import shutil
import subprocess
import time

import pytest
from support.machine import COMMAND, wait_for

from outlast.chat.questions import READING_S


class Window:
    """A real terminal that runs `outlast`, on a tmux server of its own."""

    def __init__(self, machine, argv, env, size):
        self.machine = machine
        self.socket = f"outlast-test-{os.urandom(6).hex()}"
        self.recording = machine.folder / f"{self.socket}.raw"
        merged = machine.env | {"LANG": "C.UTF-8"} | (env or {})
        self.env = {name: value for name, value in merged.items() if value is not None}
        command = f'{shlex.join(argv)}; echo "exit code $?"; exec cat'
        columns, rows = map(str, size)
        self.tmux(
            *("new-session", "-d", "-x", columns, "-y", rows, "-c", machine.project),
            *("sh", "-c", command),
            *(";", "pipe-pane", f"cat > {shlex.quote(str(self.recording))}"),
        )

    def tmux(self, *args, input=None):
        argv = ["tmux", "-u", "-L", self.socket, "-f", os.devnull, *map(str, args)]
        done = subprocess.run(argv, env=self.env, input=input, capture_output=True, check=True)
        return done.stdout.decode()

    def text(self):
        """The scrollback and the screen."""
        return self.tmux("capture-pane", "-p", "-S", "-").rstrip()

    def wait(self, condition):
        try:
            return wait_for(lambda: condition(text := self.text()) and (text or " "), timeout_s=40)
        except AssertionError:
            pytest.fail(f"The window never showed it:\n{self.text()}")

    def shows(self, *texts):
        return self.wait(lambda text: all(each in text for each in texts))

    def loses(self, gone):
        return self.wait(lambda text: gone not in text)

    def has_draft(self, draft):
        return self.wait(lambda text: f"─\n› {draft}".rstrip() + "\n─" in text)

    def idle(self):
        return self.loses("Esc interrupts")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def say(self, text):
        self.type(text)
        self.press("Enter")

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text.encode())
        self.tmux("paste-buffer", "-p")

    def read_question(self, title):
        """As a person does: keys that come sooner were meant for the draft."""
        self.shows(title)
        time.sleep(READING_S + 0.1)

    def close(self):
        path = self.tmux("display-message", "-p", "#{socket_path}").strip()
        self.tmux("kill-server")
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


@pytest.fixture
def open_window():
    """Name it after the machine, so that its windows close before the host stops."""
    if not shutil.which("tmux"):
        pytest.skip("needs tmux, which Windows does not have")
    with contextlib.ExitStack() as windows:

        def open_window(machine, *args, program=COMMAND, env=None, size=(100, 40), ready="›"):
            window = Window(machine, [*program, *args], env, size)
            windows.callback(window.close)
            window.shows(ready)
            return window

        yield open_window


@pytest.fixture
def place(shared_machine, request):
    """The shared machine, in a project of this test's own."""
    shared_machine.project = shared_machine.folder / request.node.name
    shared_machine.project.mkdir()
    return shared_machine
