import os
import shutil
from pathlib import Path

import pytest
from support.machine import wait_for

from outlast.client import changes
from outlast.system import locks


class Agent:
    """A session whose calls the test makes itself. It counts as mid-turn until it is suspended."""

    def __init__(self, desk, name, root):
        self.machine, self.name, self.root = desk.machine, name, root
        started = self.machine.call(
            "session.start",
            workspace=str(root),
            name=name,
            role="guest",
            sandbox=desk.sandbox,
            env=desk.machine.env,
        )
        self.id, self.steps = started["session"]["id"], 0
        os.makedirs(self.machine.home.join("guests"), exist_ok=True)
        desk.presence.append(locks.acquire(self.machine.home.join("guests", f"{self.id}.lock")))

    def start(self, tool, **arguments):
        self.steps += 1
        request = {"session": self.id, "tool": tool, "arguments": arguments}
        return self.machine.call("call.make", request_id=os.urandom(8).hex(), **request)

    def finish(self, started):
        return self.machine.call("call.result", **started)

    def attempt(self, tool, **arguments):
        return self.finish(self.start(tool, **arguments))

    def ok(self, tool, **arguments):
        result = self.attempt(tool, **arguments)
        assert result["type"] == "result" and not result.get("failed"), result
        return result["text"]

    def fails(self, tool, **arguments):
        result = self.attempt(tool, **arguments)
        assert result.get("failed"), result
        return result["text"]

    def read(self, path, **window):
        return self.ok("read", path=path, **window).partition("\n\n<notice>")[0]

    def write(self, path, content):
        return self.ok("write", path=path, content=content)

    def edit(self, path, old, new):
        return self.ok("edit", path=path, old=old, new=new)

    def shell(self, command):
        return self.ok("shell", command=command)

    def python(self, code):
        """A command that works in every shell."""
        return self.shell(self.python_command(code))

    def python_command(self, code):
        return f'''python -c "import os; exec(bytes.fromhex('{code.encode().hex()}'))"'''

    def hold_the_lease(self):
        """Starts a command that ends once there is a file `go` beside the workspace."""
        gate = "import time\nopen('../began', 'w')\n"
        gate += "while not os.path.exists('../go'): time.sleep(0.01)"
        started = self.start("shell", command=self.python_command(gate))
        wait_for((self.root.parent / "began").exists)
        return started

    def told(self):
        return "\n".join(event["text"] for event in self.machine.events(self.id, "queued"))

    def wait_until_waiting(self):
        return wait_for(
            lambda: "lease" in (detail := self.machine.info(self.id)["detail"]) and detail
        )

    def use(self, function, *args, **options):
        return function(self.machine, self.id, *args, **options)  # it waits out a host's death

    def changed(self):
        return {entry["path"]: entry for entry in self.use(changes.diff)["files"]}

    def undo(self, **options):
        return self.use(changes.undo, **options)

    def commit(self, message="Work", **options):
        return self.use(changes.commit, message, env=self.machine.env, **options)


class Desk:
    """A folder of its own on a machine, and sessions that work in it."""

    sandbox = "off"

    def __init__(self, machine, root):
        self.machine, self.root = machine, Path(root)
        self.root.mkdir(exist_ok=True)
        self.presence = []  # a guest counts as there while its lock is held
        if locks.probe(machine.home.host_lock) != "held":
            machine.outlast("host", "start")

    def leave(self):
        for lock in self.presence:
            lock.release()

    def agent(self, name, inside=""):
        return Agent(self, name, self.root / inside)

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def get(self, name):
        path = self.root / name
        return path.read_bytes() if path.exists() else None

    def git(self, *args, inside=""):
        return self.machine.git(*args, cwd=self.root / inside)

    def repository(self, **files):
        if not shutil.which("git"):
            pytest.skip("needs git")
        for name, content in files.items():
            self.put(name, content)
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start", "--allow-empty")

    def outlast(self, *args, **options):
        return self.machine.outlast(*args, cwd=self.root, **options)

    def link(self, name, target):
        try:
            (self.root / name).symlink_to(target)
        except OSError, NotImplementedError:
            pytest.skip("this user cannot make symbolic links")
        if not (self.root / name).is_symlink():
            pytest.skip("this system only pretends to make symbolic links")


@pytest.fixture
def desk(shared_machine, tmp_path):
    desk = Desk(shared_machine, (tmp_path / "work").resolve())
    yield desk
    desk.leave()
    print(shared_machine.logs())


@pytest.fixture
def own_desk(machine):
    """For tests that kill the host."""
    desk = Desk(machine, machine.project)
    yield desk
    desk.leave()


class Faults:
    def __init__(self, machine):
        self.folder = machine.folder / "faults"
        self.folder.mkdir()
        machine.env["OUTLAST_FAULTS"] = str(self.folder)

    def arm(self, point, count=1):
        self.disarm()
        (self.folder / "seen").write_bytes(b"")
        (self.folder / "armed").write_text(f"{point} {count}", encoding="utf-8")

    def disarm(self):
        for name in ("armed", "fired"):
            (self.folder / name).unlink(missing_ok=True)

    @property
    def fired(self):
        return (self.folder / "fired").exists()


@pytest.fixture
def faults(machine):
    return Faults(machine)
