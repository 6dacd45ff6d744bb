"""The sweep can fail: each promise is broken in a copy of the source, and a trial catches it."""

import re
import shutil
from pathlib import Path

import pytest

import outlast
from faults import sweep

# The promise, the trial, and the file with what is replaced in it.
SABOTAGE = {
    "a lost command is run again": (
        "Once: make ran 2x",
        "commands:wrapper.exit.before:1:kill",
        "tools/commands.py",
        "    if ending is None:\n",
        "    if ending is None and launch:\n"
        "        import dataclasses\n"
        "        ending = await keeper.run(dataclasses.replace(launch, id=launch.id + 'x'))\n"
        "    if ending is None:\n",
    ),
    "a claim is not synced": (
        "Once: make ran 2x",
        "commands:wrapper.exit.before:1:power",
        "process/claims.py",
        "disk.sync_folder(",
        "str(",
    ),
    "the journal is not synced": (
        "Carries on: .*No session is called",
        "commands:model.request.after:2:power",
        "journal/schema.py",
        "synchronous=FULL",
        "synchronous=OFF",
    ),
    "a lost command passes for a success": (
        "Honest",
        "commands:wrapper.spawn.before:1:kill",
        "tools/commands.py",
        "raise Unknowable(_lost(call, label))",
        "return Exit(code=0)",
    ),
    "a dead host parks a command": (
        "Honest: a needless park",
        "commands:call.command.after:1:kill",
        "agent/recovery.py",
        '("command", "finished"): "adopt"',
        '("command", "finished"): "park"',
    ),
    "leftovers are not followed": (
        "Owned",
        "stopping",
        "process/trees/linux.py",
        "return not has_children",
        "return True",
    ),
    "an edit is not synced": (
        "Shared",
        "edits:request.answer.before:1:kill-then-power",
        "workspace/files.py",
        "disk.sync_file(",
        "str(",
    ),
    "output is not redacted": (
        "Contained",
        "keyed_exec",
        "tools/commands.py",
        "session.redactions",
        "()",
    ),
    "a retried request is carried out again": (
        "Delivered",
        "mail:request.answer.before:3:kill",
        "host/server.py",
        'key=f"request:{name}"',
        'key="nothing"',
    ),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(Path(outlast.__file__).parent, folder / "outlast")
    return folder


@pytest.mark.parametrize("name", SABOTAGE)
def test_a_broken_promise_is_caught(source, tmp_path, monkeypatch, name):
    promise, trial, file, old, new = SABOTAGE[name]
    if promise == "Owned":  # or the sandbox would end the tree for it
        monkeypatch.setattr("faults.rig.Rig.SANDBOX", "off")
    path = source / "outlast" / file
    sound = path.read_text(encoding="utf-8")
    assert old in sound, f"{file} has changed. Break the same thing in its new code."
    path.write_text(sound.replace(old, new), encoding="utf-8")
    try:
        ((_, take),) = sweep.run(tmp_path, [sweep.Trial.parse(trial)], source)
    finally:
        path.write_text(sound, encoding="utf-8")
    assert any(re.match(promise, each, re.S) for each in take.broken), take.broken
