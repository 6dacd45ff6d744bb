"""How each contender is configured, started and started again, in a home of its own."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from outlast.client.connection import Connection
from outlast.home import Home

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outlast"
NODE_PROGRAMS = CACHE / "node/node_modules/.bin"
PEERS = Path(__file__).parent / "peers"
FILES = 5_000


def source_file(number):
    return f"src/part{number // 100}/file{number}.py"


def make_repository(folder, files=FILES):
    for number in range(files):
        path = folder / source_file(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [f'value_{line} = compute("{number}", {line})  # a line\n' for line in range(40)]
        path.write_text("".join(lines) + f"# end of {number}.\n", encoding="utf-8")
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Begin"]):
        subprocess.run(["git", "-c", "gc.auto=0", *command], cwd=folder, check=True)
    os.sync()


class Contender:
    wire, read_tool, shell_tool, shell_argument = "chat", "read", "shell", "command"

    def __init__(self, server, project):
        self.server, self.project = server, project
        self.folder = Path(tempfile.mkdtemp(dir=project.parent))
        self.home = self.folder / "user"
        self.home.mkdir()
        self.env = {
            "PATH": f"{CACHE / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": "sk-benchmark-0123456789",
        }
        self._before = set(psutil.pids())
        self._started = []
        self.configure()

    def configure(self):
        pass

    def reads(self, count):
        arguments = (json.dumps({"path": source_file(number)}) for number in range(count))
        return [(self.read_tool, text, b"end of %d." % n) for n, text in enumerate(arguments)]

    def shell(self, command, expected):
        return self.shell_tool, json.dumps({self.shell_argument: command}), expected

    def commands(self, count):
        return [self.shell(f"echo out$((1000+{n}))", b"out%d" % (1000 + n)) for n in range(count)]

    def script(self, steps, hold_at=None):
        return self.server.script(self.wire, steps, hold_at)

    def spawn(self, argv):
        with open(self.folder / "output", "ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self._started.append(subprocess.Popen(argv, cwd=self.project, env=self.env, **streams))
        return self._started[-1]

    def finish(self, process):
        code = process.wait(timeout=600)
        assert code == 0, (self.folder / "output").read_text(encoding="utf-8")[-3000:]

    def start(self, task):
        return self.spawn(self.argv(task))

    def start_many(self, tasks):
        self.spawn(self.argv(*tasks))

    def crash(self):
        """Kill the process that runs the agent's loop, and none of its commands."""
        self._started[-1].kill()
        self._started[-1].wait()

    def carry_on(self, task):
        """What its user does after a crash."""
        return self.start(task)

    def processes(self):
        """All that it started. The benchmark has a pid namespace, where nothing else starts any."""
        return [each for each in psutil.process_iter() if each.pid not in self._before]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(processes, timeout=5)
        shutil.rmtree(self.folder)


class Outlast(Contender):
    name, options = "Outlast", ()
    COMMAND = str(Path(sys.executable).with_name("outlast"))

    def configure(self):
        self.env["OUTLAST_MODEL"] = "openai-chat:scripted"

    def run(self, *args):
        done = subprocess.run(
            [self.COMMAND, *args],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def argv(self, task):
        return [self.COMMAND, "run", *self.options, task]

    def start_many(self, tasks):
        for task in tasks:
            self.run("run", "--detach", *self.options, task)

    def connect(self):
        return Connection(Home(str(self.home / ".outlast")), start=False)

    def host(self):
        with self.connect() as host:
            return psutil.Process(host.call("host.status")["pid"])

    def crash(self):
        self.host().kill()

    def carry_on(self, task):
        return self._started[-1]  # nothing: the keeper starts a host, and the client reconnects


class UnconfinedOutlast(Outlast):
    name, options = "Outlast, no sandbox", ("--sandbox", "off")


class Pi(Contender):
    name, shell_tool = "pi", "bash"

    def configure(self):
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        provider = {
            "baseUrl": self.server.url,
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "scripted"}],
        }
        settings = self.home / ".pi/agent/models.json"
        settings.parent.mkdir(parents=True)
        settings.write_text(json.dumps({"providers": {"mock": provider}}), encoding="utf-8")

    def argv(self, task):
        return [NODE_PROGRAMS / "pi", "--provider", "mock", "--model", "scripted", "-p", task]

    def carry_on(self, task):
        return self.spawn([*self.argv(task), "--continue"])


class Codex(Contender):
    name, wire, mode = "Codex", "responses", "workspace-write"
    read_tool, shell_tool, shell_argument = None, "exec_command", "cmd"

    def configure(self):
        settings = self.home / ".codex/config.toml"
        settings.parent.mkdir()
        settings.write_text(
            f"""
            model = "scripted"
            model_provider = "mock"
            sandbox_mode = "{self.mode}"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            [model_providers.mock]
            name = "mock"
            base_url = "{self.server.url}"
            env_key = "OPENAI_API_KEY"
            wire_api = "responses"
            """,
            encoding="utf-8",
        )

    def argv(self, task):
        return [NODE_PROGRAMS / "codex", "exec", task]

    def carry_on(self, task):
        return self.spawn([NODE_PROGRAMS / "codex", "exec", "resume", "--last", task])


class UnconfinedCodex(Codex):
    name, mode = "Codex, no sandbox", "danger-full-access"


class Framework(Contender):
    def argv(self, *tasks):
        return [CACHE / "peers/bin/python", PEERS / self.program, self.home, *tasks]


class AgentsSdk(Framework):
    name, program = "Agents SDK", "with_agents_sdk.py"


class LangGraph(Framework):
    name, program = "LangGraph", "with_langgraph.py"


class Dbos(Framework):
    name, program = "Pydantic AI + DBOS", "with_dbos.py"


class Floor(Framework):
    name, program = "Floor", "floor.py"
