"""Eight sessions work in one folder while their processes are killed at random instants.

The seed fixes the work and the order of victims. Where each kill lands is left to the scheduler.
"""

import contextlib
import itertools
import os
import random
import re
import threading
import time
from collections import Counter

from faults import promises
from faults.rig import Rig, end
from faults.take import PATIENCE_S, Take
from outlast.errors import Conflict, HostUnavailable
from outlast.testing import call

SESSIONS = 8
KINDS = ("edit", "shell") * 6 + ("send",) * 4 + ("job", "check", "delegate")
# A small window, so that compaction is under fire too; and no budget on the agents' mail.
SETTINGS = "[providers.openai-chat]\ncontext_window = 20000\n[team]\nexchange_limit = 1000000\n"
# While every wrapper lives, nothing may be lost or parked.
HARMLESS = ("host",) * 6 + ("keeper", "host keeper", "gateway")
HARMFUL = ("host", "keeper", "wrapper", "wrapper", "host wrapper", "host keeper wrapper")


class Work:
    """A play without an end, until it is closed."""

    def __init__(self, take, number, seed):
        self.is_open = False
        self.edits = []
        self._serials = itertools.count()
        self._take, self._number, self._lines = take, number, []
        self._chance, self._lock = random.Random(f"{seed} {number}"), threading.Lock()

    def open(self):
        """The message that asks for more of it."""
        name = f"{self._take.name}-w{next(self._take.rig.numbers)}"
        self._take.rig.plays[name], self._lines, self.is_open = self, [], True
        return f"play {name}"

    def __getitem__(self, index):
        with self._lock:
            if self.is_open and index == len(self._lines):
                self._lines.append(self._invent(f"s{self._number}x{next(self._serials)}"))
            return self._lines[index]

    def _invent(self, name):
        take, slot = self._take, f"<{self._number}>"
        match kind := self._chance.choice(KINDS):
            case "shell":
                return take.shell(name, f"echo {name} >> appended; sleep 0.0{self._number}")
            case "send":
                to = (self._number + self._chance.choice((1, 2))) % SESSIONS
                note = take.note(f"s{self._number}to{to}")
                return call("send", to=f"{take.name}-s{to}", text=note)
            case "job":
                return take.shell(name, "sleep 0.2", background=True)
            case "check":
                return call("check", command=take.script(name, "echo litter > litter", "check"))
        self.edits.append(name)
        edit = call("edit", path="shared", old=slot, new=f"{name}\n{slot}")
        return edit if kind == "edit" else call("delegate", task=take.play(name, edit))


class Person(threading.Thread):
    """Brings keys back, resolves parks, and sends mail, all through the kills."""

    def __init__(self, take, sessions):
        super().__init__(daemon=True)
        self.leaving = threading.Event()
        self.owed = []  # the sessions to write to
        self._take, self._sessions = take, sessions

    def run(self):
        take = self._take
        while not self.leaving.wait(0.05) or self.owed:
            if self.owed:
                number = self.owed.pop()
                note = take.note(f"user{number}")
                self._insist("mail.send", session=self._sessions[number], text=note)
            for info in self._insist("sessions.list"):
                if info["needs_key"]:
                    self._insist("session.supply", session=info["id"], env=take.env)
                elif info["parked"]:
                    with contextlib.suppress(HostUnavailable, Conflict):
                        take.resolve(info["id"], info["parked"][0])

    def _insist(self, method, **params):
        request_id, deadline = os.urandom(8).hex(), time.monotonic() + PATIENCE_S
        while True:
            try:
                self._take.client.call("host.start")
                return self._take.client.call(method, request_id=request_id, **params)
            except HostUnavailable:  # it gives up on a host that dies twenty times in a row
                if time.monotonic() > deadline:
                    raise


def run(folder, kills, seed):
    chance, figures = random.Random(seed), Counter()
    with Rig(folder) as rig, (take := Take(rig)).client:
        rig.configure(SETTINGS)
        take.put("shared", "".join(f"<{number}>\n\n\n\n" for number in range(SESSIONS)))
        sessions = [take.start(f"s{number}") for number in range(SESSIONS)]
        works = [Work(take, number, seed) for number in range(SESSIONS)]
        for victims, count in ((HARMLESS, kills * 3 // 4), (HARMFUL, kills - kills * 3 // 4)):
            for session, work in zip(sessions, works, strict=True):
                take.finish(session)
                take.send(session, work.open())
            person = Person(take, sessions)
            person.start()
            for _ in range(count):
                figures[_strike(take, chance, chance.choice(victims))] += 1
                if chance.random() < 0.3:
                    person.owed.append(chance.randrange(SESSIONS))
            person.leaving.set()
            person.join()
            for work in works:
                work.is_open = False
            for session in sessions * 2:  # one that is done may be written to by another
                take.finish(session)
            take.unharmed = take.unharmed if victims is HARMFUL else set(take.effects)
        _judge_files(take, works)
        kinds = Counter(e["type"] for info in take.sessions() for e in take.events(info["id"]))
        promises.judge(take)
    counts = {"effects": len(take.effects), "edits": sum(len(work.edits) for work in works)}
    counts |= {"messages": sum(map(len, take.sent.values())), "parks": len(take.parks)}
    return take, {"kills": dict(figures), **counts, "compactions": kinds["compacted"]}


def _strike(take, chance, roles):
    """After some more work has been done, or else in the middle of a start-up."""
    seen, deadline = take.rig.points / "seen", time.monotonic() + PATIENCE_S
    seen.write_bytes(b"")
    wanted_bytes = chance.randrange(3000) if chance.random() < 0.8 else 0
    while seen.stat().st_size < wanted_bytes:
        assert time.monotonic() < deadline, f"No work is being done.\n{take.rig.logs()[-3000:]}"
        time.sleep(0.005)
    time.sleep(chance.random() * (0.005 if wanted_bytes else 0.2))
    luck = chance.random()
    while not all(casts := [take.rig.cast(role) for role in roles.split()]):
        assert time.monotonic() < deadline, f"No {roles} came back."
        time.sleep(0.02)
    doomed = [cast[int(luck * len(cast))] for cast in casts]
    take.harmed.update(roles.split())
    end(doomed)
    return roles


def _judge_files(take, works):
    files = take.files()
    take.expect("Shared", files.keys() <= {"shared", "appended"}, f"the folder holds {[*files]}")
    wanted = [name for work in works for name in work.edits]
    found = re.findall(r"s\d+x\d+", files["shared"])
    take.expect("Shared", found == wanted, f"edits differ: {Counter(found) - Counter(wanted)} more")
    appended = Counter(files.get("appended", "").split())
    cut_short = {effect for effect, choice, _ in take.parks if choice == "done"}
    for effect, kind in take.effects.items():
        counts = (0, 1) if effect in cut_short else (1,)
        holds = kind != "command" or appended[effect] in counts
        take.expect("Shared", holds, f"{effect} wrote {appended[effect]} times")
