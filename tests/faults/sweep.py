"""Strikes each scene at each pass through each fault point, and judges what comes of it."""

import contextlib
import errno
import os
import random
import signal
import threading
import time
import traceback
from collections import Counter
from typing import NamedTuple

import psutil

from faults import promises
from faults.rig import Rig, end, send
from faults.scenes import SCENES
from faults.take import PATIENCE_S, Take

# `kill` ends the process that is at the point; `others` the host and the keeper, wherever they are.
BLOWS = ("kill", "others", "power", "kill-then-power", "full", "io-error")
TAKES_PER_RIG = 25  # each take verifies its whole home


class Trial(NamedTuple):
    scene: str
    point: str = ""
    count: int = 1
    blow: str = "kill"
    again: int = 0  # strike again at this pass through any point of the recovery

    def __str__(self):
        return ":".join(map(str, self))

    @classmethod
    def parse(cls, text):
        return cls(*(int(word) if word.isdigit() else word for word in text.split(":")))

    @property
    def cuts_power(self):
        return "power" in self.blow


class Striker(threading.Thread):
    """Waits for a process to stop at the armed point, and does the harm while it stands there."""

    def __init__(self, take, trial):
        super().__init__(daemon=True)
        self.struck = []
        self._take, self._rig, self._trial = take, take.rig, trial
        self._over = threading.Event()
        self._again = trial.again
        self._arm(trial.point, trial.count)

    def run(self):
        victim, deadline = self._rig.points / "victim", time.monotonic() + PATIENCE_S
        while not self._over.wait(0.005) or (self._rig.points / "fired").exists():
            if time.monotonic() > deadline:
                self._take.client.close()
            with contextlib.suppress(FileNotFoundError):
                if (line := victim.read_text("ascii")).endswith("\n"):
                    victim.unlink()
                    (self._rig.points / "fired").unlink()
                    self._strike(int(line.split()[0]), line.split()[1])

    def stop(self):
        self._again = 0
        (self._rig.points / "armed").unlink(missing_ok=True)
        self._over.set()
        self.join()
        (self._rig.points / "armed").unlink(missing_ok=True)

    def cut_power(self):
        self._take.harmed |= {"host", "keeper", "wrapper", "power"}
        luck = str(self._trial) if self._trial.again % 2 else None
        self._rig.cut_power(self._take.name, luck)

    def _arm(self, point, count):
        points = self._rig.points
        (points / "seen").write_bytes(b"")
        if point:
            (points / "arming").write_text(f"{point} {count} {signal.SIGSTOP:d}", encoding="ascii")
            os.replace(points / "arming", points / "armed")

    def _strike(self, pid, point):
        rig, harmed, blow = self._rig, self._take.harmed, self._trial.blow
        self.struck.append(point)
        victims = []
        with contextlib.suppress(psutil.NoSuchProcess):
            victims.append(victim := psutil.Process(pid))
            while victim.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                time.sleep(0.001)
        if again := self._again:
            self._again = 0
            self._arm("*", again)
        if blow == "power":
            self.cut_power()
        elif blow in ("full", "io-error"):
            harmed.add("disk")
            errors = {"writes": errno.ENOSPC} if blow == "full" else {"syncs": errno.EIO}
            rig.hardware.fail(rig.home.path, **errors)
            send(victims, signal.SIGCONT)
            time.sleep(0.3)
            rig.hardware.mend()
        else:
            doomed = rig.cast("host") + rig.cast("keeper") if blow == "others" else victims
            harmed.update(map(rig.role_of, doomed))
            end(doomed)
            send(victims, signal.SIGCONT)


def perform(rig, trial):
    """The finished take, with the points that it passed, and those at which it was struck."""
    take = Take(rig)
    striker, scene = Striker(take, trial), SCENES[trial.scene](take)
    striker.start()
    take.passes = Counter()
    with take.client:
        try:
            try:
                next(scene)
            finally:
                striker.stop()
            take.passes.update((rig.points / "seen").read_text("ascii").split())
            if trial.blow == "kill-then-power":
                harmed = set(take.harmed)
                striker.cut_power()
                take.harmed = harmed  # all was over by then, so this cut excuses nothing
                take.call("host.start")
            next(scene, None)
            promises.judge(take)
        except Exception:  # noqa: BLE001 - whatever stops a scene is its verdict
            take.expect("Carries on", False, traceback.format_exc() + rig.logs()[-3000:])
    take.struck = striker.struck
    return take


def plan(folder, scenes=SCENES, blows=BLOWS, seed=0, everywhere=("kill",)):
    """The trials, from a rehearsal of each scene without faults.

    The blows in `everywhere` strike each pass through each point; the others, one pass each.
    """
    trials, chance = [], random.Random(seed)
    with Rig(folder) as rig:
        perform(rig, Trial("commands"))  # what happens once in a host's life is left to `revival`
        for scene in scenes:
            take = perform(rig, Trial(scene))
            assert not take.broken, f"{scene} fails without a fault: {take.broken}"
            for point, passes in sorted(take.passes.items()):
                for blow in blows:
                    counts = range(1, passes + 1)
                    for count in counts if blow in everywhere else [chance.choice(counts)]:
                        again = chance.randint(1, 8) if blow in ("kill", "power") else 0
                        trials.append(Trial(scene, point, count, blow, again))
    return trials


def run(folder, trials, source=None):
    """Yields each trial with its take. A rig in which a promise broke is kept as it is."""
    waiting, rigs = sorted(trials, key=lambda trial: trial.cuts_power, reverse=True), 0
    while waiting:
        rigs, power_cuts = rigs + 1, waiting[-1].cuts_power
        with Rig(folder / f"rig-{rigs}", source=source, power_cuts=power_cuts) as rig:
            for _ in range(TAKES_PER_RIG):
                trial = waiting.pop()
                yield trial, (take := perform(rig, trial))
                if take.broken or not waiting or waiting[-1].cuts_power != power_cuts:
                    break
