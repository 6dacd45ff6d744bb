import itertools
import threading

import pytest
from support.machine import wait_for

from outlast.journal.upkeep import verify_home
from outlast.testing import Usage, call, reply

PNG = "iVBORw0KGgoAAAANSUhEUg=="


def reader(steps):
    """Reads a file `steps` times, whatever has been compacted. Summaries have no tools."""
    count = itertools.count()

    def script(request):
        if not request.tools:
            return "Notes: reading notes."
        return call("read", path="notes") if next(count) < steps else "Done."

    return script


def test_two_thousand_steps_fit_a_small_window(machine):
    machine.write("notes", "a line of text\n" * 10)
    model = machine.model(reader(2_000), context_window=8_000)
    assert machine.outlast("run", "--name", "one", "keep reading").stdout == "Done.\n"
    assert len(machine.events("one", "result")) == 2_000
    assert len(machine.events("one", "compacted")) > 20
    assert len(model.rejections) <= 1  # the overflow that it learned the window from
    assert "keep reading" in model.requests[-1].task
    assert verify_home(machine.home) == []


def test_the_prefix_is_byte_stable_between_steps_and_turns(machine):
    machine.write("notes", "text")
    model = machine.model([*[call("read", path="notes")] * 3, "One.", "Two."])
    machine.outlast("run", "go")
    machine.kill_host()
    machine.outlast("run", "-c", "more")
    for earlier, later in itertools.pairwise(model.requests):
        assert later.body.startswith(earlier.body.rstrip(b"]}"))


def test_a_long_history_meets_a_small_model(machine):
    machine.write("notes", "forty characters of text, over and over.\n" * 1_000)
    machine.model(reader(6))
    machine.outlast("run", "--name", "one", "the first request")
    assert machine.info("one")["context_tokens"] > 60_000
    small = machine.model(reader(1), "anthropic", context_window=8_000)
    switch = ("--model", machine.env["OUTLAST_MODEL"])
    assert machine.outlast("run", "-c", *switch, "the latest request").stdout == "Done.\n"
    assert any("the latest request" in message.text for message in small.requests[-1].messages)
    assert sum(not request.tools for request in small.requests) > 1
    assert machine.outlast("log", "one").stdout.count("read notes") == 7


def test_each_piece_of_a_summary_is_paid_for_and_meets_the_limit_on_cost(machine):
    machine.write("notes", "forty characters of text, over and over.\n" * 1_000)
    machine.model(reader(30))
    machine.outlast("run", "--name", "one", "--sandbox", "off", "read")
    costly = reply("Notes.", usage=Usage(100_000, 0))  # ten cents
    small = machine.model(lambda request: costly, "anthropic", context_window=8_000)
    priced = ("--model", "anthropic:claude-haiku-4-5", "--max-cost", 0.15)
    assert "limit of $0.15" in machine.outlast("run", "-c", *priced, "more", code=3).stderr
    assert len(small.requests) == 3  # one that overflowed, and two pieces
    assert machine.info("one")["cost_usd"] == pytest.approx(0.20001)  # and a token of output each


def test_a_window_too_small_for_the_tools_is_named(machine):
    machine.model(["Hello."], context_window=1_000)
    assert "tool schemas alone" in machine.outlast("run", "hi", code=1).stderr


def test_reported_usage_and_a_persons_request_both_compact(machine):
    machine.configure("context_window = 50000\n")

    def script(request):
        if not request.tools:
            return "Summary."
        return reply("Answer.", usage=Usage(45_000 if request.last.text == "one" else 3_000, 5))

    model = machine.model(script)
    machine.outlast("run", "--sandbox", "off", "--name", "one", "one")
    machine.outlast("run", "-c", "two")
    assert [bool(request.tools) for request in model.requests] == [True, False, True]
    machine.call("turn.compact", session="one", focus="the parser")
    machine.outlast("wait", "one")
    assert "the parser" in model.requests[-1].system
    assert len(machine.events("one", "compacted")) == 2 and not model.rejections


def test_images_that_cannot_fit_become_notes(machine):
    model = machine.model(reader(0), context_window=8_000)
    image = {"type": "image", "media_type": "image/png", "base64": PNG}
    machine.begin("one", "hi")
    machine.wait_state("one", "idle")
    machine.call("mail.send", session="one", text="look", images=[image] * 10)
    wait_for(lambda: machine.info("one")["state"] == "idle" or len(model.rejections) > 5)
    assert len(model.rejections) <= 2 and "Image removed" in model.requests[-1].last.text


def test_a_switch_of_model_in_a_compaction_sends_no_key_to_the_old_address(machine):
    switched = threading.Event()
    old = machine.model(lambda request: "Hi." if request.tools else switched.wait() and "Notes.")
    machine.begin("one", "word " * 45_000)
    machine.wait_state("one", "idle")
    machine.call("turn.compact", session="one")
    old.wait_for_requests(2)
    new = machine.model(reader(0), key="sk-another-key-0123456789")
    machine.call("session.configure", session="one", env=machine.env, model="openai-chat:new")
    switched.set()
    machine.wait_state("one", "idle")
    assert not old.rejections and new.requests and machine.events("one", "compacted")


def test_short_results_are_kept_whole_through_compactions(machine):
    sizes = itertools.cycle([*range(1, 12), 600])
    steps = iter(range(800))

    def script(request):
        if not request.tools:
            return "Notes."
        if next(steps, None) is None:
            return "Done."
        machine.write("notes", "x" * next(sizes))
        return call("read", path="notes")

    model = machine.model(script, context_window=12_000)
    machine.outlast("run", "--name", "one", "keep reading")
    assert len(machine.events("one", "compacted")) > 5
    assert not any(b"characters left out" in each.body for each in model.requests if each.tools)
