import asyncio
import os
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support.machine import wait_for
from web.driver import CHROMIUM, Console, chromium

from faults import soak
from faults.rig import Rig
from faults.take import Take
from outlast.journal import events as e
from outlast.journal.store import Journal
from outlast.messages import ToolCall, Usage

WATCHED_S = 16  # longer than any timer that an idle host sets


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, plain=True) as rig:
        yield rig


def cpu_s(processes):
    threads = [path for each in processes for path in Path(f"/proc/{each.pid}/task").iterdir()]
    return sum(int((path / "schedstat").read_bytes().split()[0]) for path in threads) / 1e9


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_twenty_idle_sessions_and_a_console_neither_work_nor_write(rig, take):
    for number in range(20):
        take.finish(take.start(f"s{number}", *[take.shell("once")] * (number == 0)))
    with chromium() as browser, closing(Console(rig.machine)) as console:
        page = browser.new_page()
        page.goto(console.link)
        page.get_by_text(f"{take.name}-s19").first.wait_for()

        def stamps():
            with suppress(FileNotFoundError):  # while it settles, spools are still being dropped
                return {path: path.stat().st_mtime_ns for path in Path(rig.home.path).rglob("*")}

        def watch(seconds):
            ours = [p for p in rig.processes() if any("outlast" in w for w in p.cmdline()[:4])]
            assert console.process.pid in [each.pid for each in ours]
            before = stamps()
            written, before_s = [each.io_counters().write_bytes for each in ours], cpu_s(ours)
            time.sleep(seconds)
            more = [each.io_counters().write_bytes for each in ours] != written
            return (cpu_s(ours) - before_s) / seconds, more or stamps() != before

        wait_for(lambda: (seen := watch(1))[0] < 0.005 and not seen[1])
        share, wrote = watch(WATCHED_S)
    print(f"{share:.3%} of a core")
    assert share < 0.005 and not wrote


async def lengthen(path, session, steps):
    """Three events a step, and a compaction every 167."""
    with closing(Journal(path)) as journal:
        for step in range(steps):
            asked = ToolCall(f"long_{step}_0", "read", '{"path": "a"}')
            journal.append(session, e.Replied(step + 2, "scripted", (asked,), Usage(10, 10)))
            journal.append(session, e.Intent(asked.id, "read", "read"))
            journal.append(session, e.Result(asked.id, "read", f"{step:999}\n"))
            if step % 167 == 166:
                journal.append(session, e.Compacted("Notes. " * 500, 10, 9999, Usage()))
                await journal.commit()
        await journal.commit()


def test_a_session_of_100_000_events_resumes_within_its_means(rig):
    with (take := Take(rig)).client:
        take.finish(session := take.start("long"))
    rig.machine.outlast("host", "stop")
    sizes = []
    for _ in range(2):
        asyncio.run(lengthen(rig.home.journal, session, 16_700))
        sizes.append(os.path.getsize(rig.home.journal))
    assert sizes[1] < 2.05 * sizes[0] and sizes[1] < 3 * 33_400 * 1000
    assert rig.machine.outlast("run", "--resume", session, "go on").stdout == "Done.\n"
    (host,) = rig.cast("host")
    status = Path(f"/proc/{host.pid}/status").read_text("ascii")
    peak_mb, used_s = int(status.split("VmHWM:")[1].split()[0]) / 1024, cpu_s([host])
    print(f"{used_s:.2f} s of CPU, {peak_mb:.0f} MB, {sizes[1] / 2**20:.0f} MB on disk")
    assert used_s < 2 and peak_mb < 200
    assert len(rig.model.requests[-1].messages) == 12


@pytest.mark.timeout(300)
def test_descriptors_stay_flat_through_5000_messages_and_500_commands(tmp_path):
    samples = soak.run(tmp_path, rounds=100, varied=False)
    assert samples[-1]["commands"] == 500 and "host descriptors" in samples[-1]
    assert soak.growth(samples, ["descriptors"]) == []
