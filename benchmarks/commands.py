"""Outlast alone: its commands on small and large homes, and one session beside a heavy one."""

import json
import statistics
import subprocess
import sys
import time

from contenders import Outlast, source_file
from contests import play, pss_mb, settle

from outlast.testing import ScriptedModel, call, reply

CALLS_A_STEP = 50


def timed_ms(action, repeats=9):
    def once():
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(repeats))


def small_home(outlast):
    settle(outlast)
    outlast.run("run", "--name", "small", outlast.script(outlast.reads(20)).task)
    bare = [sys.executable, "-c", "pass"]
    return {
        "bare_interpreter_ms": timed_ms(lambda: subprocess.run(bare, check=True)),
        "help_ms": timed_ms(lambda: outlast.run("--help")),
        "ls_ms": timed_ms(lambda: outlast.run("ls")),
        "log_ms": timed_ms(lambda: outlast.run("log", "small")),
        "exec_ms": timed_ms(lambda: outlast.run("exec", "--", "true")),
    }


def many_sessions(outlast):
    outlast.run("host", "start")
    with outlast.connect() as host:
        for _ in range(1_000):
            conversation = outlast.script(outlast.reads(1))
            place = {"workspace": str(outlast.project), "env": outlast.env}
            host.call("session.start", task=conversation.task, **place)
            outlast.server.wait(conversation, 2)
    assert len(json.loads(outlast.run("ls", "--json"))) == 1_000
    figures = {
        "ls_1000_sessions_ms": timed_ms(lambda: outlast.run("ls")),
        "search_1000_sessions_ms": timed_ms(lambda: outlast.run("ls", "--search", "end of 0")),
        "launch_1000_sessions_ms": statistics.median(play(outlast, [])[1] for _ in range(5)),
    }
    outlast.run("host", "stop")
    return figures | {"cold_launch_1000_sessions_ms": play(outlast, [])[1]}


def long_session(outlast, events=100_000):
    def script(request):
        model.requests.clear()  # each holds a whole history
        if not request.tools:
            return "Files were read."  # a summary, for compaction
        if next(steps_left, None) is None:
            return "Finished."
        return reply(*[call("read", path=source_file(0), limit=1)] * CALLS_A_STEP)

    steps_left = iter(range(events // (2 * CALLS_A_STEP)))
    with ScriptedModel(script, context_window=30_000) as model:
        outlast.env |= model.env()
        outlast.run("run", "--name", "long", "Read.")
        assert outlast.run("log", "long", "--json").count("\n") > events
        figures = {
            "log_100000_events_ms": timed_ms(lambda: outlast.run("log", "long"), 3),
            "ls_100000_events_ms": timed_ms(lambda: outlast.run("ls")),
        }
        outlast.run("host", "stop")
        figures["resume_100000_events_ms"] = timed_ms(
            lambda: outlast.run("run", "--resume", "long", "Go on."), 1
        )
    return figures | {"resume_100000_events_mb": pss_mb(outlast)}


def paced_streams(outlast, sessions=50, seconds=5):
    """Replies at 80 tokens a second, a token to each event."""
    answer = reply("word" * 80 * seconds, pace_s=1 / 80, chunk_chars=4)
    settle(outlast)
    with ScriptedModel([answer]) as model, outlast.connect() as host:
        process, place = outlast.host(), {"workspace": str(outlast.project)}
        before_s = sum(process.cpu_times()[:2])
        for _ in range(sessions):
            last = host.call("session.start", task="Talk.", env=outlast.env | model.env(), **place)
        assert outlast.run("wait", last["session"]["id"]).count("word") == 80 * seconds
        spent_s = sum(process.cpu_times()[:2]) - before_s
    return {"cpu_per_paced_stream_percent": 100 * spent_s / seconds / sessions}


def heavy_neighbour(outlast):
    """Read steps while another session's commands print 100 MB each."""
    settle(outlast)
    flood = outlast.shell("yes | head -c 100000000; echo out$((1000+1))", b"out1001")
    heavy = outlast.script([flood] * 30)
    light = outlast.script(outlast.reads(200), hold_at=0)
    process = outlast.start(light.task)
    outlast.start(heavy.task)
    outlast.server.wait(heavy, 2)
    outlast.server.release(light)
    outlast.finish(process)
    assert len(heavy.arrivals) < 31 and not heavy.wrong
    overheads_ms = light.overheads_ms()
    return {
        "command_printing_100_mb_ms": (heavy.arrivals[1][1] - heavy.replied[0]) * 1000,
        "read_beside_a_flood_ms": statistics.median(overheads_ms),
        "worst_read_beside_a_flood_ms": max(overheads_ms),
    }


def measure(server, project):
    figures = {}
    for part in (small_home, many_sessions, long_session, paced_streams, heavy_neighbour):
        with Outlast(server, project) as outlast:
            figures |= part(outlast)
    return figures
