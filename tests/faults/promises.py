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
    fatal = _FATAL[take.effects.get(effect, "command")]
    return effect not in take.unharmed and bool(take.harmed & fatal)


def _once(take, events, requests):
    texts = [event["text"] for event in events if event["type"] in ("result", "queued")]
    ended = [text for text in texts if re.search("[Ee]xit code 3", text)]
    collected = {effect for text in ended for effect in re.findall(r"said-(\w+)", text)}
    lost = [text for text in texts if any(words in text for words in _ADMISSIONS)]
    admitted = {effect for text in lost for effect in re.findall(r"echo (\w+) >>", text)}
    admitted |= {effect for effect, _, _ in take.parks}
    refused = [text for text in texts if re.search("Could not start: |^nsenter: ", text, re.M)]
    unstarted = {effect for text in refused for effect in re.findall(r"echo (\w+) >>", text)}
    output_lost = "disk" in take.harmed and any("lost to a full disk" in text for text in ended)
    for effect, kind in take.effects.items():
        runs, may_be_lost = take.runs(effect), _may_be_lost(take, effect)
        take.expect("Once", runs < 2 or (kind == "check" and may_be_lost), f"{effect} ran {runs}x")
        if kind == "job" and effect in unstarted and "gateway" in take.harmed:
            take.expect("Honest", not runs, f"{effect} ran, and the model was told otherwise")
        elif not (may_be_lost and (effect in admitted or kind == "terminal")):
            take.expect("Once", runs, f"{effect} never ran")
            whole = effect in collected or output_lost
            take.expect("Once", whole, f"the result of {effect} is lost: {texts[-4:]}")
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
    """A note names its channel. Compaction may drop the oldest, so a request holds a stretch."""
    for channel, sent in take.sent.items():
        heard = 0
        for request in requests:
            if not (notes := _notes(request, channel)):
                continue
            first = sent.index(notes[0]) if notes[0] in sent else 0
            in_order = notes == sent[first : first + len(notes)] and first <= heard
            take.expect("Delivered", in_order, f"sent {sent}, and the model got {notes}")
            take.expect("Delivered", first + len(notes) >= heard, f"more than {notes} was heard")
            heard = first + len(notes)
        take.expect("Delivered", heard == len(sent), f"{sent[heard:]} never arrived")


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


def _notes(request, channel):
    texts = (m.text for m in request.messages if m.role == "user" and f"note {channel} " in m.text)
    fresh = (text for text in texts if request.tools and not text.startswith("Notes on the"))
    return [note for text in fresh for note in re.findall(rf"^note {channel} \d+$", text, re.M)]
