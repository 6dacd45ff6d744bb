"""Each stated limit refuses what is past it, in a host whose memory and CPU time are capped."""

import contextlib
import itertools
import json
import resource
import socket

import psutil
import pytest

from faults.rig import Rig
from outlast import PROTOCOL_VERSION
from outlast.errors import Refused
from outlast.sandbox.compound import uncovered
from outlast.system import transport
from outlast.testing import call, raw

MB = 2**20
SPARE_BYTES = 600 * MB
SPARE_CPU_S = 6


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), plain=True) as rig:
        rig.machine.outlast("run", "Warm up.")
        yield rig


@pytest.fixture(autouse=True)
def capped(rig):
    """The kernel ends a host that spins, and refuses it memory."""
    (host,) = rig.cast("host")
    used_s, unlimited = sum(host.cpu_times()[:2]), resource.RLIM_INFINITY
    host.rlimit(psutil.RLIMIT_CPU, (int(used_s + SPARE_CPU_S), unlimited))
    host.rlimit(psutil.RLIMIT_DATA, (host.memory_info().data + SPARE_BYTES, unlimited))
    logged = len(rig.logs())
    yield
    assert rig.machine.call("host.status")["pid"] == host.pid
    assert "Traceback" not in rig.logs()[logged:], rig.logs()[-3000:]


@pytest.fixture
def stream(rig):
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(60)
        stream.connect(transport.address(rig.home.path, "host"))
        yield stream


def request(method, number=0, **params):
    return json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n"


def outcome(rig, take, *script):
    rig.model.script = script
    session = take.call("session.start", workspace=str(take.root), task="go", env=take.env)
    return take.finish(session["session"]["id"])


def test_an_endless_request(stream):
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            stream.sendall(b"x" * MB)
    assert b"64 MB at most" in stream.recv(1000)


def test_a_client_that_asks_and_never_reads(rig, stream):
    (host,) = rig.cast("host")
    before = host.memory_info().rss
    stream.settimeout(1)
    with contextlib.suppress(TimeoutError, ConnectionError):
        for _ in range(64):
            stream.sendall(b"\n" * MB)
    for _ in range(8):  # each answer takes a pass of its loop, in which it could read more
        rig.machine.call("host.status")
    assert host.memory_info().rss < before + 100 * MB


def test_too_many_open_requests(rig, take, stream):
    wait, _ = take.gate()
    made = take.call("exec.start", workspace=str(take.root), argv=wait, env=take.env)
    waits = (request("call.result", n, session=made["id"], call="exec") for n in range(1025))
    stream.sendall(request("hello", protocol=PROTOCOL_VERSION) + b"".join(waits))
    with stream.makefile("rb") as replies:
        assert b"1024 requests are open" in next(itertools.islice(replies, 1, None))
    stream.close()
    take.call("turn.stop", session=made["id"])


def test_a_huge_message(take):
    with pytest.raises(Refused, match="4,000,000 characters"):
        take.call("session.start", workspace=str(take.root), task="x" * 40 * MB, env=take.env)


@pytest.mark.parametrize(
    ("reply", "refusal"),
    [
        (lambda: raw(b"data: ", *[b"x" * MB] * 40), "line of more than 16 MB"),
        (lambda: raw(*[b": " + b"x" * MB + b"\n"] * 140), "reply of more than 128 MB"),
        (lambda: [call("read", path="a")] * 10_000, "the limit is 1024"),
    ],
    ids=["line", "reply", "calls"],
)
def test_a_model_that_never_stops(rig, take, reply, refusal):
    info = outcome(rig, take, reply())
    assert info["outcome"] == "failed" and refusal in info["answer"]


@pytest.mark.parametrize(
    ("asked", "refusal"),
    [
        (lambda: call("shell", command=": " * MB), "too long"),
        (lambda: call("write", path="a", content="x" * 11 * MB), "Make it with `shell`"),
        (lambda: call("read", path="a/" * MB), "must be a file's path"),
        (lambda: call("send", to="user", text="x" * MB), "50,000 characters"),
    ],
    ids=["command", "file", "path", "mail"],
)
def test_a_huge_argument(rig, take, asked, refusal):
    info = outcome(rig, take, asked(), "Done.")
    (result,) = (event for event in take.events(info["id"]) if event["type"] == "result")
    assert result["failed"] and refusal in result["text"], result["text"][:300]
    assert take.files() == {}


@pytest.mark.timeout(30)
@pytest.mark.parametrize("unit", ["a;", "'", "a ", '"a', "2>&1 "])
def test_the_longest_command_is_matched_against_many_rules(unit):
    command = "x " + unit * (120_000 // len(unit))
    assert uncovered(command, "bash", {"a"}, [f"rule {n}" for n in range(1000)])
