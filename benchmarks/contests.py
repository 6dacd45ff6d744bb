"""What Outlast and its peers are each put through. A contest gives its figures for one round."""

import contextlib
import json
import statistics
import subprocess
import time
from pathlib import Path

import psutil
from contenders import (
    AgentsSdk,
    Codex,
    Dbos,
    Floor,
    LangGraph,
    Outlast,
    Pi,
    UnconfinedCodex,
    UnconfinedOutlast,
)

FRAMEWORKS = (AgentsSdk, LangGraph, Dbos)
CONTESTS = {}


def contest(*entrants):
    def register(function):
        CONTESTS[function.__name__] = (function, entrants)
        return function

    return register


def play(contender, steps):
    """The conversation, once it is over, and the milliseconds until its first request."""
    conversation = contender.script(steps)
    began = time.perf_counter()
    contender.finish(contender.start(conversation.task))
    return conversation, (conversation.arrivals[0][1] - began) * 1000


def settle(contender):
    """Use it once and let it fall quiet, as on any day but the first in a folder."""
    play(contender, contender.commands(1))
    spent_s = None
    while spent_s != (spent_s := _total(contender, lambda each: sum(each.cpu_times()[:2]))):
        time.sleep(0.1)


def _total(contender, figure):
    total = 0
    for process in contender.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += figure(process)
    return total


def pss_mb(contender):
    return _total(contender, lambda process: process.memory_full_info().pss) / 1e6


@contest(Outlast, Pi, *FRAMEWORKS, Floor)
def read(contender):
    settle(contender)
    conversation, _ = play(contender, contender.reads(210))
    overheads_ms = conversation.overheads_ms()
    return {
        "read_first_20_ms": statistics.median(overheads_ms[:20]),
        "read_near_200_ms": statistics.median(overheads_ms[-20:]),
    }


@contest(Outlast, Pi, Floor)
def first_use(contender):
    """In a folder that it has never seen, which Outlast records meanwhile."""
    conversation, launch_ms = play(contender, contender.reads(20))
    return {
        "first_use_launch_ms": launch_ms,
        "first_use_read_ms": statistics.median(conversation.overheads_ms()),
    }


@contest(UnconfinedOutlast, Pi, UnconfinedCodex, *FRAMEWORKS, Floor)
def shell(contender):
    settle(contender)
    conversation, _ = play(contender, contender.commands(30))
    return {"shell_ms": statistics.median(conversation.overheads_ms())}


@contest(Outlast, Codex)
def sandboxed(contender):
    return {"sandboxed_shell_ms": shell(contender)["shell_ms"]}


@contest(Outlast, Pi, Codex, *FRAMEWORKS, Floor)
def launch(contender):
    settle(contender)
    conversation, warm_ms = play(contender, [])
    cold_ms = warm_ms
    if isinstance(contender, Outlast):
        contender.run("host", "stop")
        _, cold_ms = play(contender, [])
    return {
        "launch_warm_ms": warm_ms,
        "launch_cold_ms": cold_ms,
        "first_request_kb": conversation.arrivals[0][2] / 1000,
    }


@contest(Outlast, Pi, Codex, *FRAMEWORKS)
def relaunch(contender):
    """Killed while it waits for the model. A peer is started again at once, by hand."""
    settle(contender)
    conversation = contender.script(contender.commands(5), hold_at=5)
    contender.start(conversation.task)
    contender.server.wait(conversation, 6)
    contender.crash()
    began = time.perf_counter()
    contender.carry_on(conversation.task)
    return {"relaunch_ms": (contender.server.wait(conversation, 7) - began) * 1000}


@contest(Outlast, *FRAMEWORKS, Floor)
def fifty_sessions(contender):
    sessions, steps = 50, 20
    settle(contender)
    conversations = [contender.script(contender.reads(steps), hold_at=0) for _ in range(sessions)]
    contender.start_many([each.task for each in conversations])
    for each in conversations:
        contender.server.wait(each, 1)
    began = time.perf_counter()
    contender.server.release(*conversations)
    ended = max(contender.server.wait(each, steps + 1) for each in conversations)
    assert all(each.overheads_ms() for each in conversations)
    return {"fifty_sessions_steps_per_s": sessions * steps / (ended - began)}


@contest(Outlast, Pi, Codex, *FRAMEWORKS, Floor)
def memory(contender):
    """Every process, Outlast's attached client too, while the model thinks after 20 commands."""
    conversation = contender.script(contender.commands(20), hold_at=20)
    contender.start(conversation.task)
    contender.server.wait(conversation, 21)
    assert conversation.overheads_ms()
    time.sleep(1)
    return {"memory_mb": pss_mb(contender)}


@contest(Outlast)
def memory_of_many(contender):
    conversations = [contender.script(contender.commands(5), hold_at=5) for _ in range(100)]
    contender.start_many([each.task for each in conversations])
    for each in conversations:
        contender.server.wait(each, 6)
        assert each.overheads_ms()
    time.sleep(1)
    return {"memory_100_sessions_mb": pss_mb(contender)}


@contest(Outlast)
def mail(contender):
    """From the end of the reply that asks to send, to the idle recipient's next request."""
    settle(contender)
    recipient = contender.script([])
    contender.run("run", "--name", "recipient", recipient.task)
    letter = ("send", json.dumps({"to": "recipient", "text": "Hello."}), b"recipient")
    letters, between = 15, 9  # reads, during which the recipient answers and falls idle
    sender, _ = play(contender, [letter, *contender.reads(between)] * letters)
    assert sender.overheads_ms() and len(recipient.arrivals) == 1 + letters
    delays_ms = [
        (arrived - sender.replied[count * (1 + between)]) * 1000
        for count, (_, arrived, _) in enumerate(recipient.arrivals[1:])
    ]
    return {"mail_ms": statistics.median(delays_ms)}


@contest(UnconfinedOutlast, Pi, *FRAMEWORKS, Floor)
def slow_disk(contender):
    """With each fsync delayed by 5 ms."""
    library, count = contender.folder / "slow_disk.so", contender.folder / "fsyncs"
    source = Path(__file__).with_name("slow_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    count.touch()
    contender.env |= {"LD_PRELOAD": str(library), "FSYNC_COUNT": str(count)}
    settle(contender)
    figures = {}
    for kind, steps in (("read", contender.reads(41)), ("shell", contender.commands(41))):
        conversation = contender.script(steps, hold_at=1)
        process = contender.start(conversation.task)
        contender.server.wait(conversation, 2)
        before = count.stat().st_size
        contender.server.release(conversation)
        contender.server.wait(conversation, 42)
        figures[f"fsyncs_per_{kind}_step"] = (count.stat().st_size - before) / 40
        contender.finish(process)
        figures[f"slow_disk_{kind}_ms"] = statistics.median(conversation.overheads_ms())
    return figures


@contest(Outlast, Pi, Codex, *FRAMEWORKS)
def kill(contender):
    """Killed in the middle of a command, and carried on: what an outside counter sees."""
    count = contender.project / "count"
    command = "echo >> count; sleep 4; echo out$((1000+1))"
    conversation = contender.script([contender.shell(command, b"out1001")])
    contender.start(conversation.task)
    while not any(each.name() == "sleep" for each in contender.processes()):
        time.sleep(0.05)
    contender.crash()
    time.sleep(0.3)
    survived = any(each.name() == "sleep" for each in contender.processes())
    contender.finish(contender.carry_on(conversation.task))
    runs = count.stat().st_size
    count.unlink()
    collected = runs == 1 and not conversation.wrong and conversation.arrivals[-1][0] == 1
    outcome = "ran once" if collected else "ran twice" if runs > 1 else "result lost"
    return {"killed_mid_command": outcome + (", orphan" if survived and not collected else "")}
