"""Seeded nonsense, for each parser that is Outlast's own. An error is fine; a crash is not."""

import itertools
import json
import random
import socket
import struct

import pytest

from faults.rig import Rig
from outlast import PROTOCOL_VERSION
from outlast.host import methods
from outlast.journal.upkeep import verify_home
from outlast.process.wire import FrameReader, frame
from outlast.sandbox.compound import split, uncovered
from outlast.system import transport
from outlast.testing import raw_call

# Whether it is taken for a path, a command or a name, none of this reaches outside the test.
TEXTS = ["", " ", "a", "0", "-1", "nan", "inf", "1e999", "\0", "a\0b", "\n", "\x1b[2J", "é😀", "."]
TEXTS += ["a/b", "a/", "(", "[", "\\", "{", "%s", "j1", "t1", "t²", "user", "x" * 300, "x" * 70_000]
NUMBERS = [0, -1, 1, 2**31, 2**53, 2**63, -(2**63) - 1, 10**30, 1e-300, 1e10, 1e308, -1e308, 0.5]
OTHERS = [None, True, False, [], {}, [[]], [None], ["a", 1], {"a": {}}]
TOOLS = {
    "read": {"path": "a", "offset": 1, "limit": 5},
    "write": {"path": "b", "content": "text", "rename_from": "", "delete": False},
    "edit": {"path": "a", "old": "one", "new": "one two", "all": False},
    "search": {"pattern": "one", "glob": "*", "path": "."},
    "shell": {"command": ":", "timeout": 5, "background": False, "reason": ""},
    "check": {"command": ":", "timeout": 5},
    "job": {"action": "wait", "id": "j1", "timeout": 0.01},
    "terminal": {"action": "open", "command": ":", "timeout": 0.01, "columns": 80, "rows": 24},
    "send": {"to": "user", "text": "hello"},
    "team": {"action": "timer", "seconds": 1000, "note": "", "name": ""},
    "delegate": {"task": "rest", "tools": ["read"], "model": "", "agent": "", "timeout": 5},
    "spawn": {"name": "peer", "task": "rest", "copy_context": False},
}
REQUESTS = {
    "sessions.list": {"all": True},
    "sessions.events": {"session": ..., "after": 0},
    "sessions.recent": {"session": ..., "count": 5, "before": 9},
    "sessions.search": {"text": "a"},
    "sessions.follow": {"session": ..., "after": 0},
    "sessions.latest": {"workspace": ...},
    "session.start": {"workspace": ..., "env": ..., "name": "n", "task": "", "max_steps": 1},
    "session.configure": {"session": ..., "env": ..., "max_steps": 5, "max_cost": 0},
    "session.fork": {"session": ..., "env": ..., "step": 1, "name": "f"},
    "mail.send": {"session": ..., "text": "hello", "images": []},
    "call.resolve": {"session": ..., "choice": "done", "call": "a"},
    "call.decide": {"session": ..., "allow": True, "approval": "a"},
    "call.result": {"session": ..., "call": "a", "after": 0},
    "exec.start": {"workspace": ..., "env": ..., "argv": ":", "key": "k", "timeout": 5},
    "exec.read": {"session": ..., "stdout": 0, "stderr": 0},
    "workspace.diff": {"session": ..., "paths": ["a"], "after_step": 0},
    "workspace.preview_undo": {"session": ..., "paths": ["a"], "through": 0},
    "workspace.prune": {"days": 1},
    "turn.compact": {"session": ..., "focus": ""},
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), plain=True) as rig:
        rig.machine.outlast("host", "start")
        yield rig


def variations(fields, chance, share):
    """The fields with one changed. Every odd number is tried for a number; the rest by chance."""
    for name, sound in fields.items():
        certain = [*NUMBERS, "nan", "inf"] if type(sound) in (int, float) else ["\0", "x" * 300]
        for value in certain + chance.sample(TEXTS + NUMBERS + OTHERS, share):
            yield fields | {name: value}


def garbled(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(4)] = chance.choice([b"\xff", b"\\ud800", b'"', b"[", b"1"])
    return bytes(data)


def assert_unharmed(take, pids):
    assert {role: take.rig.cast(role) for role in pids} == pids
    assert "Traceback" not in (logged := take.rig.logs()[take.log_offset :]), logged[-3000:]
    assert verify_home(take.rig.home) == []


@pytest.fixture
def pids(rig):
    return {role: rig.cast(role) for role in ("host", "keeper")}


def connect(rig, role):
    stream = socket.socket(socket.AF_UNIX)
    stream.settimeout(60)
    stream.connect(transport.address(rig.home.path, role))
    return stream


@pytest.mark.parametrize("tool", TOOLS)
def test_any_arguments_get_a_result_that_the_provider_accepts(rig, take, pids, tool):
    chance = random.Random(tool)
    take.put("a", "one\n")
    texts = [json.dumps(fields) for fields in variations(TOOLS[tool], chance, 4)]
    texts += [garbled(texts[0].encode(), chance).decode(errors="replace") for _ in range(5)]
    texts += ["", "null", "[]", '{"a":' * 5000, json.dumps(dict.fromkeys(TOOLS[tool], "\ud800"))]
    job = raw_call("shell", '{"command": ":", "background": true}')
    batch = [*[job] * (tool == "job"), *(raw_call(tool, text) for text in texts)]
    rig.model.script = lambda request: "Done." if request.step or request.task != "go" else batch
    started = take.call("session.start", workspace=str(take.root), task="go", env=take.env)
    session = started["session"]["id"]
    info = take.until(session, lambda info: info["state"] == "idle")
    results = [event for event in take.events(session) if event["type"] == "result"]
    assert (info["outcome"], len(results), take.parks) == ("done", len(batch), [])
    assert not rig.model.rejections
    assert_unharmed(take, pids)


def test_any_request_gets_an_answer(rig, take, pids):
    chance, rig.model.script = random.Random(0), lambda request: "Done."
    take.finish(session := take.start("target"))
    known = {"session": session, "workspace": str(take.root), "env": take.env}
    with connect(rig, "host") as stream, stream.makefile("rb") as replies:

        def ask(line):
            stream.sendall(line + b"\n")
            while "id" not in (reply := json.loads(replies.readline())):
                pass
            assert "result" in reply or reply["error"]["data"] != "OutlastError", line[:300]

        def line(method, params):
            request = {"id": chance.randbytes(8).hex(), "method": method, "params": params}
            return json.dumps(request).encode()

        ask(line("hello", {"protocol": PROTOCOL_VERSION}))
        for method, fields in REQUESTS.items():
            methods.find(method)
            sound = {name: known.get(name, value) for name, value in fields.items()}
            for params in variations(sound, chance, 3):
                ask(line(method, params))
        place = {"workspace": str(take.root), "env": take.env}
        command = take.call("exec.start", argv=":", **place)["id"]
        guest = take.call("session.start", role="guest", **place)["session"]["id"]
        made = take.call("call.make", session=guest, tool="read", arguments={"path": "."})
        take.call("call.result", **made)
        for other, (method, fields) in itertools.product((command, guest), REQUESTS.items()):
            meant = known | {"session": other}  # a short name above may stand for any kind
            ask(line(method, {name: meant.get(name, value) for name, value in fields.items()}))
        for _ in range(1000):
            ask(garbled(line("sessions.recent", {"session": session, "count": 1}), chance))
        for nonsense in (b"", b"[]", b"[" * 100_000, b'{"params":' * 100_000, b"\xef\xbb\xbf{}"):
            ask(nonsense)
    take.finish(session)
    assert_unharmed(take, pids)


def test_the_keeper_outlives_any_frames(rig, take, pids):
    chance = random.Random(0)
    sound = frame({"op": "status", "n": 1}, b"body")
    nested = struct.pack("<II", 100_000, 0) + b"[" * 100_000
    odd = [frame({"op": value, "n": value}) for value in TEXTS + NUMBERS + OTHERS]
    for data in (nested, b"\xff" * 8, *odd, *(garbled(sound, chance) for _ in range(300))):
        with connect(rig, "keeper") as stream:
            stream.sendall(data)
            stream.shutdown(socket.SHUT_WR)
            while stream.recv(65536):
                pass
    take.call("host.start")
    assert_unharmed(take, pids)


def test_frames_are_the_same_however_the_stream_is_cut():
    chance = random.Random(0)
    for _ in range(300):
        sent = [({"n": n}, chance.randbytes(chance.randrange(40))) for n in range(5)]
        data, reader, got = b"".join(frame(*each) for each in sent), FrameReader(), []
        while data:
            size = chance.randint(1, 30)
            got, data = got + reader.feed(data[:size]), data[size:]
        assert got == sent


@pytest.mark.parametrize("shell", ["bash", "powershell", "cmd"])
def test_a_rule_never_covers_a_command_with_more_in_it(shell):
    chance, covered = random.Random(shell), 0
    pieces = ["ok", " ok", " ", ";", "&&", "||", "\n", " -v"] * 3 + ["evil", " evil"] * 2
    pieces += [*"|&<>'\"`$()\\#{}%^!\r\t\0é", "2>&1"]
    for _ in range(10_000):
        command = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        if uncovered(command, shell, exact={"ok -v"}, prefixes={"ok"}):
            continue
        covered += 1
        for part in split(command, shell):
            assert part.split()[0] == "ok", command
            assert not set(part.replace("2>&1", "")) & set("|<>`$\\\n\r\0"), command
    assert covered > 100
