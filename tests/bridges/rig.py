"""Projects that share a host, and plain JSON-RPC to a bridge, with no SDK between."""

import contextlib
import copy
import itertools
import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import psutil
from support.machine import kill, wait_for

PATIENCE_S = 60
NODE_MODULES = Path(os.environ.get("OUTLAST_TEST_NODE_MODULES", "missing")).resolve()


def beside(machine):
    place = copy.copy(machine)
    place.project = Path(tempfile.mkdtemp(prefix="project-", dir=machine.folder))
    place.env = dict(machine.env)
    return place


def kill_host_during(place, name="effect"):
    """Kill the host while a gated command runs, and then let the command finish."""
    wait_for(lambda: place.read(f"{name}.count"))
    place.kill_host()
    place.write(f"{name}.go", "")


def lose_command(place, name="effect"):
    """As a power cut would: the host, the keeper and all beneath it die at once."""
    wait_for(lambda: place.read(f"{name}.count"))
    status = place.call("host.status")
    beneath = psutil.Process(status["keeper_pid"]).children(recursive=True)
    pids = dict.fromkeys([status["pid"], status["keeper_pid"], *(each.pid for each in beneath)])
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).suspend()
    for pid in reversed(pids):
        with contextlib.suppress(psutil.NoSuchProcess):
            kill(pid)


def session_in(place, name):
    listed = place.call("sessions.list", all=True)
    (found,) = [i for i in listed if (i["name"], i["workspace"]) == (name, str(place.project))]
    return found


class Wire:
    """`outlast ARGS` on stdio. `received` has all that it has sent, in order."""

    def __init__(self, machine, *args, **options):
        self.process = machine.spawn(*args, stdin=subprocess.PIPE, **options)
        self.received, self._ids, self._answers = [], itertools.count(1), {}
        self._arrival, self._is_over = threading.Condition(), False
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()

    def begin(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def answer(self, number):
        return self.until(lambda: self._answers.get(number))

    def result(self, number):
        answer = self.answer(number)
        assert "result" in answer, answer
        return answer["result"]

    def ask(self, method, **params):
        return self.result(self.begin(method, **params))

    def error(self, method, **params):
        return self.answer(self.begin(method, **params))["error"]

    def sent(self, method, **having):
        return [
            message
            for message in self.received
            if message.get("method") == method and having.items() <= message["params"].items()
        ]

    def until(self, condition):
        with self._arrival:
            self._arrival.wait_for(lambda: condition() or self._is_over, PATIENCE_S)
        found = condition()
        assert found, self.process.stderr.read() if self._is_over else "It hangs."
        return found

    def close(self):
        """As a client that quits."""
        self.process.stdin.close()
        assert self.process.wait(60) == 0
        assert "Traceback" not in (errors := self.process.stderr.read()), errors

    def _read(self):
        with contextlib.suppress(ValueError):  # closed by the machine
            for line in self.process.stdout:
                with self._arrival:
                    self.received.append(message := json.loads(line))
                    if "method" not in message:
                        self._answers[message["id"]] = message
                    self._arrival.notify_all()
        with self._arrival:
            self._is_over = True
            self._arrival.notify_all()


class Guest(Wire):
    """An agent that uses `outlast mcp`."""

    def __init__(self, machine, *args, client="Some Agent", **capabilities):
        super().__init__(machine, "mcp", *args)
        about = {"name": client, "version": "1"}
        self.greeting = self.ask(
            "initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo=about
        )
        self.send(method="notifications/initialized")

    def start(self, tool, /, **arguments):
        return self.begin("tools/call", name=tool, arguments=arguments)

    def text(self, number, failed=False):
        result = self.result(number)
        assert result.get("isError", False) == failed, result
        return "\n".join(block.get("text", "") for block in result["content"])

    def use(self, tool, /, failed=False, **arguments):
        return self.text(self.start(tool, **arguments), failed)


class Editor(Wire):
    """An editor that uses `outlast acp`."""

    def __init__(self, machine, *args, **options):
        super().__init__(machine, "acp", *args, **options)
        about = {"name": "Some Editor", "version": "1"}
        self.greeting = self.ask("initialize", protocolVersion=1, clientInfo=about)

    def new(self, place, servers=()):
        return self.ask("session/new", cwd=str(place.project), mcpServers=servers)["sessionId"]

    def load(self, place, session, method="session/load"):
        return self.ask(method, sessionId=session, cwd=str(place.project), mcpServers=[])

    def say(self, session, text, *blocks):
        prompt = [{"type": "text", "text": text}, *blocks]
        return self.begin("session/prompt", sessionId=session, prompt=prompt)

    def prompt(self, session, text, *blocks):
        return self.result(self.say(session, text, *blocks))["stopReason"]

    def updates(self, session, *kinds):
        found = (
            each["params"]["update"] for each in self.sent("session/update", sessionId=session)
        )
        return [update for update in found if not kinds or update["sessionUpdate"] in kinds]

    def words(self, session, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.updates(session, kind))

    def question(self, session, number=1):
        asked = lambda: self.sent("session/request_permission", sessionId=session)  # noqa: E731
        return self.until(lambda: asked()[number - 1 :])[0]

    def choose(self, question, option):
        outcome = {"outcome": "selected", "optionId": option}
        self.send(id=question["id"], result={"outcome": outcome if option else DISMISSED})


DISMISSED = {"outcome": "cancelled"}
