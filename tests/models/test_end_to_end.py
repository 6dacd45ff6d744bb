"""Model faults as a user meets them: through `outlast run`, on every wire."""

import base64

import pytest
from support.machine import wait_for

from outlast.testing import (
    attempts,
    call,
    drop,
    early_close,
    image_rejected,
    quota_exhausted,
    rate_limited,
    stall,
    stream_error,
    think,
)

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class User:
    """One session in a folder of its own, on the module's host."""

    def __init__(self, machine, name):
        self.machine, self.name = machine, name
        self.folder = machine.folder / name
        self.folder.mkdir()
        self.write("a.txt", b"alpha\n")

    def write(self, name, data):
        (self.folder / name).write_bytes(data)

    def run(self, *args, **options):
        return self.outlast("run", "--name", self.name, "--sandbox", "off", *args, **options)

    def outlast(self, *args, **options):
        return self.machine.outlast(*args, cwd=self.folder, **options)


@pytest.fixture
def user(shared_machine, tmp_path):
    return User(shared_machine, tmp_path.name.replace("_", "-"))


def test_broken_streams_are_retried_and_nothing_in_them_is_acted_on(user, wire):
    write = call("write", path="never.txt", content="x")
    model = user.machine.model(
        [
            attempts(stream_error("Hel"), early_close(write), call("read", path="a.txt")),
            attempts(stall("Hel"), "Hello"),
        ],
        wire,
    )
    provider = model.env(wire)["OUTLAST_MODEL"].partition(":")[0]
    user.machine.configure(f"[providers.{provider}]\nstall_timeout_s = 1\n")
    try:
        assert user.run("go").stdout == "Hello\n"
    finally:
        user.machine.configure("")
    assert "alpha" in model.requests[-1].results[0]
    assert not (user.folder / "never.txt").exists()


def test_reasoning_survives_a_drop_and_a_switch_of_provider_and_back(user, wire):
    def script(request):
        whole = [think(f"{request.wire} {request.step}"), "Done."]
        return attempts(drop(think("unsigned")), whole) if request.step == 0 else whole

    model = user.machine.model(script, wire)
    user.run("one")
    for each in ("chat" if wire == "anthropic" else "anthropic", wire):
        env = model.env(each)
        user.outlast("run", "-c", "--model", env["OUTLAST_MODEL"], "again", env=env)
    thoughts = [[t for m in r.messages for t in m.reasoning] for r in model.requests]
    assert thoughts == [[], [], [], [f"{wire} 0"]]
    assert model.rejections == []


def test_a_rate_limit_is_a_wait_that_stops_and_an_empty_balance_a_pause(user, wire):
    replies = iter([rate_limited(300), quota_exhausted(), "Paid."])
    model = user.machine.model(lambda request: next(replies), wire)
    user.run("--detach", "go")
    wait_for(lambda: "a retry in 300 s" in str(user.machine.info(user.name)))
    user.outlast("stop", user.name)
    paused = user.outlast("run", "-c", "go on", code=3)
    assert "Add credit" in paused.stderr
    user.outlast("resume", user.name)
    assert user.outlast("wait", user.name).stdout == "Paid.\n"
    assert len(model.requests) == 3


def test_a_long_history_shrinks_to_fit_a_small_model(user, wire):
    for number in range(6):
        user.write(f"{number}.txt", b"forty bytes of text on every line here.\n" * 1000)

    def script(request):
        if not request.tools:
            return "Notes: six files were read."
        if request.last.text == "the latest request":
            return "Answered."
        return call("read", path=f"{request.step}.txt") if request.step < 6 else "Read."

    model = user.machine.model(script, wire)
    user.run("read them")
    assert model.requests[-1].tokens > 60_000
    model.context_window = 8000
    assert user.outlast("run", "-c", "the latest request").stdout == "Answered.\n"
    assert model.requests[-1].tokens <= 8000
    assert model.rejections == []


def test_tool_schemas_that_cannot_fit_are_named(user, wire):
    user.machine.model(["never"], wire, context_window=300)
    assert "tool" in user.run("go", code=1).stderr


def test_a_rejected_image_becomes_a_note(user, wire):
    user.write("a.png", PIXEL)

    def script(request):
        if request.images:
            return image_rejected()
        return "Went on." if request.results else call("read", path="a.png")

    model = user.machine.model(script, wire)
    assert user.run("look").stdout == "Went on.\n"
    assert len(model.requests[1].images) == 1
    assert "Image removed" in model.requests[2].results[0]


def test_a_host_killed_mid_stream_sends_the_same_request_again(machine):
    machine.write("a.txt", "alpha")
    first = [think("Read it."), call("read", path="a.txt")]
    model = machine.model([first, attempts(stall(think("unsigned")), "Done.")], "anthropic")
    client = machine.spawn("run", "--sandbox", "off", "go")
    model.wait_for_requests(2)
    machine.kill_host()
    assert client.communicate(timeout=100)[0] == "Done.\n"
    assert model.requests[2].body == model.requests[1].body
    assert model.requests[2].messages[1].reasoning == ["Read it."]
