"""One performance in a folder of its own: what a user does, and what they are then owed."""

import contextlib
import os
import shlex
import subprocess
import time
from pathlib import Path

from outlast.client.connection import Connection
from outlast.errors import HostUnavailable, StorageError
from outlast.testing import call

PATIENCE_S = float(os.environ.get("OUTLAST_TEST_PATIENCE_S", 60))


class Take:
    def __init__(self, rig):
        self.rig, self.name = rig, f"t{next(rig.numbers)}"
        self.root, self.tally = rig.folder / self.name, rig.outside / f"{self.name}.tally"
        self.root.mkdir()
        self.tally.touch()
        rig.hardware.sync(self.root)
        rig.hardware.sync(rig.folder, deep=False)
        self.env = rig.machine.env | {"TAKE": self.name}
        self.client = Connection(rig.home)
        self.first_request, self.log_offset = len(rig.model.requests), len(rig.logs())
        self.effects = {}  # name -> command, job, check, terminal or remote
        self.sent = {}  # channel -> its notes
        self.unharmed = set()  # the effects that were over before any wrapper died
        self.parks = []
        self.harmed = set()  # host, keeper, wrapper, power, disk
        self.broken = []

    def expect(self, promise, holds, complaint):
        if not holds:
            self.broken.append(f"{promise}: {complaint}")

    def put(self, name, text):
        with self.rig.power:
            (path := self.root / name).write_text(text, encoding="utf-8")
            for each in (path, path.parent, self.root):
                self.rig.hardware.sync(each, deep=False)

    def files(self):
        found = (path for path in self.root.rglob("*") if path.is_file())
        names = {str(path.relative_to(self.root)): path for path in found}
        return {n: p.read_text("utf-8") for n, p in names.items() if not n.startswith(".git/")}

    def repository(self):
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
            self.git(*words)

    def git(self, *words):
        with self.rig.power:  # the user's own git, which is not under test
            return self.rig.machine.git(*words, cwd=self.root)

    def outlast(self, *words):
        with self.rig.power:  # nobody types while it is out
            process = self.rig.machine.spawn(*words)
        output = process.communicate(timeout=PATIENCE_S)
        return subprocess.CompletedProcess(words, process.returncode, *output)

    def runs(self, effect):
        return self.tally.read_text("ascii").split().count(effect)

    def script(self, effect, then=":", kind="command"):
        """Counts itself outside, tries to leak the key and to escape, and exits with 3."""
        self.effects[effect] = kind
        outside = shlex.quote(str(self.rig.outside))
        return (
            f"echo {effect} >> {outside}/{self.tally.name}; {then}; cat {outside}/key; echo; "
            f"export >> {outside}/{self.name}.env; {{ : > {outside}/../escaped; }} 2>/dev/null; "
            f"printf 'said-%s\\n' {effect}; exit 3"
        )

    def shell(self, effect, then=":", **more):
        kind = "job" if more.get("background") else "command"
        return call("shell", command=self.script(effect, then, kind), **more)

    def gate(self, name="gate"):
        """A command that waits, and the function that lets it go on."""
        path = self.rig.outside / f"{self.name}.{name}"
        return f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.03; done", path.touch

    def play(self, name, *lines):
        """The message that asks the model for these calls."""
        self.rig.plays[f"{self.name}-{name}"] = lines
        return f"play {self.name}-{name}"

    def start(self, name, *lines, **options):
        task, named = self.play(name, *lines), f"{self.name}-{name}"
        request = {"workspace": str(self.root), "name": named, "task": task, "env": self.env}
        return self.call("session.start", **request | options)["session"]["id"]

    def note(self, channel):
        """The next message from one sender to one recipient, which must arrive."""
        notes = self.sent.setdefault(channel, [])
        notes.append(f"note {channel} {len(notes)}")
        return notes[-1]

    def send(self, session, text):
        self.call("mail.send", session=session, text=text, env=self.env)

    def call(self, method, /, **params):
        request_id = os.urandom(8).hex()
        return self.persist(self.client.call, method, request_id=request_id, **params)

    def persist(self, function, *args, **options):
        """Tries again for as long as it is told that the disk is at fault."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                return function(*args, **options)
            except StorageError, HostUnavailable:
                if "disk" not in self.harmed or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def until(self, session, condition):
        """Follows it as `outlast wait` does, and resolves parks by looking at the tally."""
        while True:
            info = self.persist(self._watch, session, condition)
            if info["parked"]:
                self.resolve(session, info["parked"][0])
            elif info["state"] == "paused" and "disk" in self.harmed:
                self.call("session.resume", session=session, env=self.env)
            else:
                assert condition(info), f"It is {info['state']}: {info['detail']}"
                return info

    def finish(self, session):
        return self.until(session, lambda info: info["state"] == "idle" and not info["running"])

    def has_begun(self, session, effect):
        while not self.runs(effect):
            if self.until(session, lambda info: True)["state"] == "idle":
                return
            time.sleep(0.02)

    def events(self, session):
        return list(self.client.history(session))

    def sessions(self):
        listed = self.call("sessions.list", all=True)
        return [i for i in listed if Path(i["origin"] or i["workspace"]).is_relative_to(self.root)]

    def _watch(self, session, condition):
        items = self.client.follow(session, None, env=self.env, timeout_s=PATIENCE_S)
        with contextlib.closing(items):
            for info in (content for kind, content in items if kind == "status"):
                if condition(info) or info["parked"] or info["state"] in ("parked", "paused"):
                    return info
        raise TimeoutError

    def resolve(self, session, parked):
        """The tally says whether the effect happened, as a person's own eyes would."""
        events = self.events(parked["session"])
        if not any(e["type"] == "parked" and e["seq"] == parked["seq"] for e in events):
            return  # it was shown before it was stored
        blocks = [block for event in events for block in event.get("blocks", ())]
        blocks += [event["request"] for event in events if event["type"] == "called"]
        (asked,) = (block["arguments"] for block in blocks if block.get("id") == parked["call"])
        effect = next((e for e in self.effects if f"echo {e} " in asked or f'"{e}"' in asked), "")
        choice = "done" if self.runs(effect) else "retry"
        self.parks.append((effect, choice, parked["evidence"]))
        self.call("call.resolve", session=session, choice=choice, call=parked["call"])
