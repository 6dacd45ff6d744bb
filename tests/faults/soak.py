"""Five sessions under `ulimit -n 256`, kept busy while their processes' sizes are watched."""

import resource
import statistics
import time

from faults.rig import Rig
from faults.take import Take
from outlast.testing import call

SESSIONS = 5
MESSAGES_PER_COMMAND = 10
SAMPLES = 20
# Compaction bounds each context, so whatever still grows is a leak.
SETTINGS = "[providers.openai-chat]\ncontext_window = 16000\n"
SLACK = {"descriptors": 4, "megabytes": 4}


def run(folder, *, seconds=0, rounds=0, pause_s=0, varied=True, show=lambda sample: None):
    """In each round, each session gets ten messages and runs a command. Returns the samples."""
    with Rig(folder, plain=True) as rig, (take := Take(rig)).client:
        rig.configure(SETTINGS)
        rig.machine.outlast("host", "start", preexec_fn=_limit_descriptors)
        take.put("a", "0\n")
        sessions = [take.start(f"s{number}") for number in range(SESSIONS)]
        for session in sessions:
            take.finish(session)
        answer = rig.model.script
        rig.model.script = lambda request: time.sleep(0.02) or answer(request)  # mail piles up
        samples, done, began = [], 0, time.monotonic()
        while len(samples) < SAMPLES:
            for number, session in enumerate(sessions):
                for _ in range(MESSAGES_PER_COMMAND - 1):
                    take.send(session, "Keep this in mind.")
                command = call("shell", command=f"echo ran >> {take.tally}")
                more = _other_work(number, done) if varied else ()
                take.send(session, take.play(f"round{number}", command, *more))
            for session in sessions:
                take.finish(session)
            done += 1
            rig.model.requests.clear()
            time.sleep(pause_s)
            progress = done / rounds if rounds else (time.monotonic() - began) / seconds
            if progress * SAMPLES >= len(samples) + 1:
                samples.append({"commands": take.runs("ran"), **_sizes(rig)})
                show(samples[-1])
        assert take.runs("ran") == done * SESSIONS
        assert "Traceback" not in rig.logs(), rig.logs()
    return samples


def growth(samples, units=tuple(SLACK)):
    """Compares the last quarter with the second. The first is for warming up."""
    quarter, faults = len(samples) // 4, []
    for name in samples[0]:
        if (unit := name.rpartition(" ")[2]) in units:
            early, late = (
                statistics.median(sample[name] for sample in part)
                for part in (samples[quarter : 2 * quarter], samples[-quarter:])
            )
            if late > early + SLACK[unit]:
                faults.append(f"{name} grew from {early} to {late}")
    return faults


def _other_work(number, done):
    """Each session has a speciality, so that every kind of resource is taken and given back."""
    return (
        [call("write", path="notes", content=f"{done}\n"), call("search", pattern="0")],
        [call("check", command="cat a"), call("read", path="a")],
        [call("shell", command="echo job", background=True)],
        [call("terminal", action="open", command="echo bye", pattern="never shown")],
        [call("delegate", task="Say that it is done.")] if done % 10 == 0 else [],
    )[number]


def _sizes(rig):
    sizes = {}
    for process in rig.processes():
        if (role := rig.role_of(process)) in ("host", "keeper", "gateway"):
            sizes[f"{role} descriptors"] = process.num_fds()
            sizes[f"{role} megabytes"] = round(process.memory_info().rss / 2**20, 1)
    return sizes


def _limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
