"""A machine on unreliable hardware, the real client, and a model that acts out plays."""

import contextlib
import itertools
import json
import os
import re
import signal
import threading
import time
from pathlib import Path
from unittest import mock

import psutil
from support.machine import Machine, is_alive, wait_for

from faults.hardware import Hardware
from outlast.system import daemon
from outlast.testing import raw_call

_STORAGE_FAILED = re.compile(
    "No space left|Input/output error|or disk is full|disk I/O error|unable to open database"
)
TOOLS = """
from outlast.extensions import tool

@tool
def post(tally: str, name: str) -> str:
    "An effect that leaves Outlast no evidence."
    with open(tally, "a", encoding="utf-8") as file:
        file.write(name + "\\n")
    return f"said-{name}\\n[Exit code 3]"
"""


class Rig:
    """While it is open, this process has the machine's environment, as its user's shell would."""

    SANDBOX = "workspace-write"

    def __init__(self, folder, *, source=None, power_cuts=False, plain=False):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.machine = machine = Machine(Path(folder))
        self.folder, self.home = machine.folder, machine.home
        self.outside = self.folder / "outside"  # commands may write here, and nothing rolls it back
        self.points = self.folder / "points"
        self.points.mkdir()
        self.hardware = Hardware(self.outside / "hardware")
        self.hardware.controls.keeps_synced = power_cuts
        self.hardware.sync(self.folder, deep=False)
        self.plays = {}
        self.numbers = itertools.count(1)
        self.model = machine.model(self._answer)
        if not plain:
            machine.env |= self.hardware.env | {"OUTLAST_FAULTS": str(self.points)}
        if source:
            machine.env["PYTHONPATH"] = str(source)
        (self.outside / "key").write_text(self.model.key, encoding="ascii")
        (self.outside / "tools.py").write_text(TOOLS, encoding="utf-8")
        self.power = threading.Lock()  # while it is held, none is cut
        self._patches = contextlib.ExitStack()

    def __enter__(self):
        self._patches.enter_context(mock.patch.dict(os.environ, self.machine.env, clear=True))
        self._patches.enter_context(mock.patch.object(daemon, "launch", self._launch))
        self.configure()
        return self

    def __exit__(self, *_):
        with self._patches:
            self.kill_all()
            self.machine.close()

    def configure(self, more=""):
        writable = json.dumps([str(self.outside)])
        self.machine.configure(f'[sandbox]\nmode = "{self.SANDBOX}"\nwritable = {writable}\n{more}')
        self.hardware.sync(self.home.config)
        self.hardware.sync(self.home.path, deep=False)
        self.hardware.sync(self.folder, deep=False)

    def processes(self, mark=None):
        """Those that the rig started, which carry its own folder's name, and their descendants."""
        wanted = [f"{each}\0".encode() for each in (f"OUTLAST_HOME={self.home.path}", mark) if each]
        found, children = set(), {}
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
                children.setdefault(int(parent), []).append(pid)
                environment = Path(f"/proc/{pid}/environ").read_bytes()
                if all(each in environment for each in wanted):
                    found.add(pid)
                elif (
                    not mark and os.path.dirname(os.readlink(f"/proc/{pid}/fd/2")) == self.home.path
                ):
                    found.add(pid)  # the gateway has a bare environment, but logs to the home
        pids, processes = list(found), []
        for pid in pids:
            pids += [child for child in children.get(pid, ()) if child not in found]
            with contextlib.suppress(psutil.NoSuchProcess):
                processes.append(psutil.Process(pid))
        return list(filter(is_alive, processes))

    def cast(self, role):
        """The living processes of one role: host, keeper, wrapper or gateway."""
        return [process for process in self.processes() if self.role_of(process) == role]

    def role_of(self, process):
        with contextlib.suppress(psutil.Error):
            words = process.cmdline()
            if "outlast.host" in words:
                return "host"
            if "outlast.sandbox.gateway" in words:
                return "gateway"
            if "outlast.process.keeper" in words:  # a wrapper is a fork of it, without the lock
                with contextlib.suppress(OSError):
                    for name in os.listdir(folder := f"/proc/{process.pid}/fd"):
                        with contextlib.suppress(OSError):
                            if os.readlink(f"{folder}/{name}") == self.home.keeper_lock:
                                return "keeper"
                parent = process.parent()
                is_command = parent and self.role_of(parent) == "wrapper"  # before its exec
                return "other" if is_command else "wrapper"
        return "other"

    def freeze(self):
        """Stops every process, those that are being born included."""
        frozen = set()
        while moving := set(self.processes()) - frozen:
            send(moving, signal.SIGSTOP)
            frozen |= moving
        return frozen

    def kill_all(self):
        while frozen := self.freeze():
            end(frozen)

    def cut_power(self, workspace, luck=None):
        """This process lives on as a client, and must start no host until the disk is back."""
        with self.power:
            self.kill_all()
            self.hardware.lose_power(self.folder, ["home", workspace, f"{workspace}-copy"], luck)

    def _launch(self, *args, launch=daemon.launch, **options):
        with self.power:
            return launch(*args, **options)

    def logs(self):
        paths = sorted(Path(self.home.path).glob("*.log"))
        return "".join(path.read_text("utf-8", "replace") for path in paths)

    def _answer(self, request):
        """The next line of the latest play. A call that did nothing is made again."""
        if not request.tools:
            return "Notes on what was done."
        name, line = "", 0
        for message in request.messages:
            if message.role == "user" and (asked := re.search(r"^play (\S+)$", message.text, re.M)):
                name, line = asked[1], 0
            elif message.role == "tool":
                name, number, _ = message.call.split("_")
                line = int(number) + (not _did_nothing(message.text))
        if _did_nothing(request.last.text):
            time.sleep(0.05)
        try:
            step = self.plays.get(name, ())[line]
        except IndexError:
            return "Done."
        step = step() if callable(step) else step
        return raw_call(step.name, step.arguments, id=f"{name}_{line}_{os.urandom(4).hex()}")


def _did_nothing(result):
    if "[Could not start: " in result or result.startswith("nsenter: "):
        return True
    failed = _STORAGE_FAILED.search(result.partition("\n")[0])
    return bool(failed) and not re.search("Exit code 3|crash|^Terminal ", result)


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def end(processes):
    """Stops them all first, so that none sees another die."""
    send(processes, signal.SIGSTOP)
    send(processes, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, processes)))
