"""Judges a take by what can be seen from outside, and by the journal's own checker."""

import contextlib
import re
from pathlib import Path

from support.machine import wait_for

from outlast.journal.upkeep import verify_home

_ADMISSIONS = ("lost in a crash", "Lost, with no exit record", "left no exit record")
# What must have died for a call of each kind to have an outcome that nobody can know.
_FATAL = {
    "command": {"wrapper"},
    "job": {"wrapper"},
    "check": {"wrapper"},
    "terminal": {"wrapper", "keeper"},
    "remote": {"wrapper", "keeper", "host"},
}


def judge(take):
    """Adds to `take.broken`, and puts the take's sessions away."""
    infos = take.sessions()
    events = [event for info in infos for event in take.events(info["id"])]
    requests = take.rig.model.requests[take.first_request :]
    _once(take, events, requests)
    _honest(take, infos, events, requests)
    _delivered(take, requests)
    _owned(take, infos)
    _contained(take, requests)
    for problem in verify_home(take.rig.home):
        take.expect("Journal", False, problem)
    logged = take.rig.logs()[take.log_offset :]
    excused = len(re.findall(r"^OSError: \[Errno (?:5|28)\]", logged, re.M))
    take.expect("Log", logged.count("Traceback") <= excused, logged[-3000:])


def _may_be_lost(take, effect):
    return bool(take.harmed & _FATAL[take.effects.get(effect, "command")])


def _once(take, events, requests):
    texts = [event["text"] for event in events if event["type"] in ("result", "queued")]
    admitted = any(words in text for text in texts for words in _ADMISSIONS)
    for effect, kind in take.effects.items():
        runs, may_be_lost = take.runs(effect), _may_be_lost(take, effect)
        take.expect("Once", runs < 2 or (kind == "check" and may_be_lost), f"{effect} ran {runs}x")
        if kind == "terminal" and may_be_lost:
            continue
        take.expect("Once", runs or (may_be_lost and admitted), f"{effect} never ran")
        output = f"said-{effect}\\b" + ("|lost to a full disk" if "disk" in take.harmed else "")
        real = [t for t in texts if re.search(output, t) and re.search("[Ee]xit code 3", t)]
        take.expect(
            "Once", real or (may_be_lost and admitted), f"{effect}'s result is lost: {texts}"
        )
    stored = {event["call"]: event["text"] for event in events if event["type"] == "result"}
    for call, text in _shown(requests):
        take.expect("Once", stored.get(call) == text, f"a result was taken back: {text}")


def _honest(take, infos, events, requests):
    for effect, _, evidence in take.parks:
        take.expect("Honest", _may_be_lost(take, effect), f"a needless park: {evidence}")
    shown = dict(_shown(requests))
    ended = {info["id"] for info in infos if info["state"] == "stopped" or not info["model"]}
    for event in events:
        if event["type"] == "result" and event["session"] not in ended:
            take.expect("Honest", event["call"] in shown, f"the model never saw {event}")
        if event["type"] == "result" and event.get("exit_code") == 0:
            take.expect("Honest", False, f"no command succeeds here, yet {event}")
        if event["type"] == "resolved" and event["session"] not in ended:
            told = "in a crash" in shown.get(event["call"], "")
            take.expect("Honest", told, f"the model was not told of {event}")
    take.expect("Honest", not take.rig.model.rejections, take.rig.model.rejections)


def _delivered(take, requests):
    for session, sent in take.sent.items():
        heard = [
            [note for m in request.messages if m.role == "user" for note in _notes(m.text)]
            for request in requests
            if request.task == take.tasks[session]
        ]
        for sender in {note.split()[1] for note in sent}:
            wanted = [note for note in sent if note.split()[1] == sender]
            got = [note for note in heard[-1] if note.split()[1] == sender]
            take.expect("Delivered", got == wanted, f"sent {wanted}, and the model has {got}")
        for notes in heard:
            take.expect("Delivered", notes == heard[-1][: len(notes)], f"{notes} was taken back")


def _owned(take, infos):
    for info in infos:
        take.call("turn.archive", session=info["id"])
        take.call("turn.halted", session=info["id"])
    with contextlib.suppress(AssertionError):
        wait_for(lambda: not take.rig.processes(f"TAKE={take.name}"), timeout_s=5)
    left = [each.cmdline() for each in take.rig.processes(f"TAKE={take.name}")]
    take.expect("Owned", not left, f"nobody owns {left}")


def _contained(take, requests):
    rig = take.rig
    take.expect("Contained", not (rig.folder / "escaped").exists(), "a command left its sandbox")
    key = rig.model.key.encode()
    take.expect(
        "Contained", not any(key in each.body for each in requests), "the model has the key"
    )
    for path in (*Path(rig.home.path).rglob("*"), rig.outside / f"{take.name}.env"):
        with contextlib.suppress(OSError):
            take.expect("Contained", not path.is_file() or key not in path.read_bytes(), path)


def _shown(requests):
    return {(m.call, m.text) for request in requests for m in request.messages if m.role == "tool"}


def _notes(text):
    return re.findall(r"^note \w+ \d+$", text, re.M)
