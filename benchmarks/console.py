"""How quickly the console answers, in real Chromium: `python benchmarks/console.py`."""

import json
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.machine import Machine, wait_for
from web.driver import CHROMIUM, Console, chromium, visit

from outlast.testing import call, reply

EVENTS, SESSIONS, CALLS_A_STEP = 10_000, 100, 10
THINKING_S = 2  # how long the model takes for each step of the busy sessions
REPEATS, BUSY_S, REST_S = 5, 4, 15
PATIENCE_MS = 120_000
NOTE = "I read **these** files:\n\n- `a.py`, which parses\n- `b.py`\n\n```python\nx = f(1)\n```"

# Milliseconds from an act, or from the start of the page's load, to the frame with its result.
TIME_UNTIL = """async ([act, condition]) => {
  const began = act ? performance.now() : 0;
  eval(act);
  while (!eval(condition)) await new Promise(requestAnimationFrame);
  await new Promise((shown) => requestAnimationFrame(() => setTimeout(shown)));
  return performance.now() - began;
}"""


def measure(events=EVENTS, sessions=SESSIONS):
    """Each figure by a name that ends in its unit. Times are medians."""
    if CHROMIUM is None:
        raise SystemExit("The console's benchmark needs chromium on PATH.")
    busy = threading.Event()

    def script(request):
        model.requests.clear()  # each holds a whole history
        read = call("read", path="a.py")
        if request.task == "long":
            is_over = request.step * (2 * CALLS_A_STEP + 1) >= events
            return "The end." if is_over else reply(NOTE, *[read] * CALLS_A_STEP)
        if not busy.is_set():
            return "The end."
        time.sleep(THINKING_S)
        return reply(NOTE, call("read", path="a.py", offset=request.step % 9 + 1))

    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder))
        try:
            machine.write("a.py", "print('a line of the file')\n" * 10)
            model = machine.model(script)
            console = Console(machine)
            long = console.start("long", "long")
            wait_for(lambda: _later() and machine.info(long)["outcome"], timeout_s=1_200)
            with chromium() as browser:
                page = browser.new_page(viewport={"width": 1280, "height": 900})
                page.set_default_timeout(PATIENCE_MS)
                page.goto(console.link)
                page.wait_for_selector(".session-row")
                # The page is loaded again last: a closed tab is waited for, which is not rest.
                figures = _many_sessions(console, page, sessions, busy)
                assert len(machine.events(long)) >= events
                return figures | _long_session(page, long)
        finally:
            busy.clear()
            machine.close()


def _long_session(page, session):
    address = f"{page.url.partition('#')[0]}#/session/{session}"
    shown = "document.querySelector('.entries')?.textContent.includes('The end.')"

    def load():
        page.goto("about:blank")
        page.goto(address, wait_until="commit")
        return page.evaluate(TIME_UNTIL, ["", shown])

    return {
        "open_10000_events_ms": _median(lambda: _open(page, f"/session/{session}", shown)),
        "open_timeline_ms": _median(lambda: _open(page, "/timeline", _has(".span"))),
        "load_page_at_10000_events_ms": _median(load),
    }


def _many_sessions(console, page, count, busy):
    busy.set()
    ids = [console.start(f"busy-{number}", "busy") for number in range(count)]
    every_row = f"document.querySelectorAll('.session-row').length > {count}"
    one_row = "document.querySelectorAll('.session-row').length == 1"

    def narrow():
        page.evaluate(TIME_UNTIL, [_type(""), every_row])
        return page.evaluate(TIME_UNTIL, [_type("long"), one_row])

    figures = {
        "open_busy_session_ms": _median(lambda: _open(page, f"/session/{ids[0]}", _has(".call"))),
        "open_busy_overview_ms": _median(lambda: _open(page, "/", every_row)),
        "filter_busy_overview_ms": _median(narrow),
    }
    _open(page, "/", every_row)
    status, own = console.machine.call("host.status"), console.process.pid
    figures["console_cpu_busy_percent"] = _cpu_percent(page, BUSY_S, own)
    assert console.machine.call("host.status")["working"] == count
    busy.clear()
    wait_for(lambda: _later() and console.machine.call("host.status")["working"] == 0)
    page.wait_for_timeout(2_000)
    everyone = own, status["pid"], status["keeper_pid"]
    figures["console_host_and_keeper_at_rest_percent"] = _cpu_percent(page, REST_S, *everyone)
    figures["console_memory_mb"] = round(psutil.Process(own).memory_info().rss / 1e6)
    return figures


def _later():
    time.sleep(0.2)
    return True


def _open(page, route, condition):
    visit(page, "terminals")
    page.get_by_text("No terminals").wait_for()
    return page.evaluate(TIME_UNTIL, [f"location.hash = {json.dumps(route)}", condition])


def _has(selector):
    return f"document.querySelector('{selector}')"


def _type(words):
    field = _has("input[type=search]")
    return (
        f"{field}.value = '{words}'; {field}.dispatchEvent(new Event('input', {{bubbles: true}}))"
    )


def _cpu_percent(page, span_s, *pids):
    def spent_s():
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    before_s = spent_s()
    page.wait_for_timeout(span_s * 1_000)
    return round(100 * (spent_s() - before_s) / span_s, 2)


def _median(once):
    return round(statistics.median(once() for _ in range(REPEATS)))


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
