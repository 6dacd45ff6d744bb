"""A user's machine in a temporary folder: a home, a project, and the installed command."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from outlast.client.connection import Connection
from outlast.errors import OutlastError
from outlast.home import Home
from outlast.testing import ScriptedModel

COMMAND = [sys.executable, "-m", "outlast"]
_INHERITED = ("PATH", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "TMPDIR", "LANG", "WINDIR")


def _default_sandbox_works():
    if sys.platform != "linux":
        return sys.platform == "darwin"
    trial = ["bwrap", "--unshare-net", "--ro-bind", "/", "/", "true"]
    return bool(shutil.which("bwrap")) and not subprocess.run(trial, capture_output=True).returncode


# Without one, sessions run unconfined and the sandbox's own tests skip. CI insists on one.
HAS_SANDBOX = _default_sandbox_works()
needs_sandbox = pytest.mark.skipif(not HAS_SANDBOX, reason="no sandbox works here")


def wait_for(condition, timeout_s=60):
    """The condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began
        assert waited_s < timeout_s, "The condition never held."
        time.sleep(min(0.005 + waited_s / 20, 0.1))
    return value


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def files_holding(text, *folders):
    """Of folders that may be in use, where spools come and go and Windows hides locked bytes."""
    assert os.path.isdir(folders[0])
    found = []
    for above, _, names in (each for folder in folders for each in os.walk(folder)):
        for path in (Path(above, name) for name in names if not name.endswith(".lock")):
            with contextlib.suppress(FileNotFoundError):
                found += [path] * (path.is_file() and text.encode() in path.read_bytes())
    return found


def kill(*pids):
    """Stop them all first, so that none of them sees another die."""
    processes = [psutil.Process(pid) for pid in pids]
    for process in processes[:-1]:
        process.suspend()
    for process in reversed(processes):
        # On Windows, one may already be dying with another's job.
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()
    wait_for(lambda: not any(map(is_alive, processes)))


class Machine:
    def __init__(self, folder: Path):
        self.folder = folder.resolve()
        self.user = self.folder / "user"
        self.project = self.folder / "project"
        self.home = Home(self.folder / "home")
        self.user.mkdir()
        self.project.mkdir()
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name.upper() in _INHERITED or name.startswith(("WINE", "PYTHONPATH"))
        }
        self.env |= {
            "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
            "HOME": str(self.user),
            "USERPROFILE": str(self.user),
            "OUTLAST_HOME": self.home.path,
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        (self.user / ".gitconfig").write_text(
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
            encoding="utf-8",
        )
        self._cleanup = contextlib.ExitStack()
        if not HAS_SANDBOX:
            self.configure("")

    def configure(self, toml):
        """Replace the user's configuration file."""
        if not HAS_SANDBOX and "sandbox" not in toml:
            toml += '\n[sandbox]\nmode = "off"\n'
        Path(self.home.path).mkdir(exist_ok=True)
        Path(self.home.config).write_text(toml, encoding="utf-8")

    def model(self, script, wire="chat", **options):
        """Start a scripted model, which later commands use."""
        model = self._cleanup.enter_context(ScriptedModel(script, **options))
        self.env |= model.env(wire)
        return model

    def spawn(self, *args, cwd=None, env=None, **options):
        """Start `outlast ARGS`. In `env`, None removes a variable."""
        merged = {k: v for k, v in (self.env | (env or {})).items() if v is not None}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*COMMAND, *map(str, args)],
            cwd=cwd or self.project,
            env=merged,
            **(pipes | {"encoding": "utf-8"} | options),
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def outlast(self, *args, code=0, input=None, **options):
        """Run `outlast ARGS` to its end, and check its exit code unless that is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(*args, **options)
        stdout, stderr = process.communicate(input, timeout=100)
        assert code in (None, process.returncode), f"{stdout}\n{stderr}\n{self.logs()}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def json(self, *args, **options):
        return json.loads(self.outlast(*args, "--json", **options).stdout)

    def call(self, method, **params):
        """A request straight to the running host: quicker than a command."""
        with Connection(self.home, start=False) as connection:
            while True:
                try:
                    return connection.call(method, **params)
                except OutlastError as error:
                    if "No host is running" not in str(error):
                        raise
                    self.outlast(
                        *(["ls"] if os.path.exists(self.home.journal) else ["host", "start"])
                    )

    def begin(self, name, task=None, **params):
        """Start a session without a command. Its task is its name, unless one is given."""
        params = {"workspace": str(self.project), "env": self.env} | params
        return self.call("session.start", name=name, task=task or name, **params)["session"]

    def info(self, session):
        return self.call("sessions.info", session=session)

    def events(self, session, *types):
        self.info(session)
        with Connection(self.home, start=False) as connection:
            return [e for e in connection.history(session) if not types or e["type"] in types]

    def wait_state(self, session, *states):
        return wait_for(lambda: (info := self.info(session))["state"] in states and info)

    def kill_host(self, *, and_keeper=False):
        """Returns the dead host's pid."""
        status = self.call("host.status")
        kill(status["pid"], *([status["keeper_pid"]] if and_keeper else []))
        return status["pid"]

    def git(self, *args, cwd=None):
        done = subprocess.run(
            ["git", *args], cwd=cwd or self.project, env=self.env, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        """The file's text, or "" if there is no such file."""
        path = self.project / name
        return path.read_bytes().decode() if path.exists() else ""

    def gated_command(self, name="effect", exit_code=0):
        """A command that counts its runs in NAME.count, then waits for the file NAME.go."""
        self.write(
            "gated.py",
            "import os, sys, time\n"
            "name = sys.argv[1]\n"
            "with open(name + '.count', 'a') as file: file.write('x')\n"
            "print('began', name, flush=True)\n"
            "while not os.path.exists(name + '.go'): time.sleep(0.01)\n"
            "print('finished', name)\n"
            "sys.exit(int(sys.argv[2]))\n",
        )
        return f"python gated.py {name} {exit_code}"

    def logs(self):
        paths = map(Path, (self.home.host_log, self.home.keeper_log))
        return "\n".join(p.read_text("utf-8", "replace")[-4000:] for p in paths if p.exists())

    def close(self):
        from outlast.system import locks

        with self._cleanup:
            held = (self.home.host_lock, self.home.keeper_lock)
            if any(locks.probe(lock) == "held" for lock in held):
                self.outlast("host", "stop", cwd=self.folder)
