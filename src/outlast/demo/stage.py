"""Runs the story in a temporary home, kills the host, and counts what happened from outside."""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from outlast.client import lifecycle
from outlast.client.connection import Connection, environment
from outlast.demo import story
from outlast.errors import OutlastError
from outlast.home import Home
from outlast.sandbox.probe import probe_backends
from outlast.testing import ScriptedModel

TIMEOUT_S = 120

Say = Callable[[str], None]
Show = Callable[[str, dict[str, Any]], None]


def perform(say: Say, show: Show) -> list[tuple[bool, str]]:
    """Returns each thing that was checked, and whether it held."""
    python = Path(sys.executable).resolve()
    with (
        tempfile.TemporaryDirectory(prefix="outlast-demo-", ignore_cleanup_errors=True) as folder,
        ScriptedModel(functools.partial(story.script, python.name)) as model,
    ):
        home, project = Home(Path(folder, "home")), Path(folder, "project")
        project.mkdir()
        for name, text in story.FILES.items():
            (project / name).write_text(text, encoding="utf-8")
        env = environment() | model.env()
        env["PATH"] = f"{python.parent}{os.pathsep}{env.get('PATH', '')}"
        say("The model is scripted, and no key is used. The host, commands and kill are real.")
        say(_choose_sandbox(home, environment()))
        try:
            with Connection(home) as connection:
                return _play(connection, project, env, say, show)
        finally:
            lifecycle.stop(home)


def _choose_sandbox(home: Home, env: dict[str, str]) -> str:
    findings = probe_backends(env)
    working = next((finding.name for finding in findings if finding.works), None)
    setting = f'backend = "{working}"' if working else 'mode = "off"'
    Path(home.path).mkdir()
    Path(home.config).write_text(f"[sandbox]\n{setting}\n", encoding="utf-8")
    if working is None:
        return "No sandbox works here (see `outlast doctor`), so the one command runs unconfined."
    weaker = "" if working == findings[0].name else f", since {findings[0].name} does not work here"
    return f"Commands are confined by {working}{weaker}."


def _play(
    connection: Connection, project: Path, env: dict[str, str], say: Say, show: Show
) -> list[tuple[bool, str]]:
    names: dict[str, str] = {}
    events: list[dict[str, Any]] = []

    def start(name: str) -> None:
        task = story.TASKS[name]
        started = connection.call(
            "session.start", workspace=str(project), name=name, task=task, env=env
        )
        names[started["session"]["id"]] = name

    start("bob")
    for kind, event in connection.follow(None, 0, timeout_s=TIMEOUT_S):
        if kind != "event":
            continue
        events.append(event)
        if event["type"] == "host_started" and event["after_crash"]:
            say(f"The keeper started a new host, pid {event['pid']}. Nobody touched anything.")
        elif name := names.get(event.get("session", "")):
            show(name, event)
        if event["type"] == "intent" and event["tool"] == "team":
            start("alice")
        elif event["type"] == "intent" and event["tool"] == "shell":
            _kill_mid_command(connection, project, say)
        elif event["type"] == "turn_ended" and event["outcome"] != "done":
            raise OutlastError(f"The demo's session failed: {event.get('text')}")
        if sum(each["type"] == "turn_ended" for each in events) == len(story.TASKS):
            break
    return _findings(project, events)


def _kill_mid_command(connection: Connection, project: Path, say: Say) -> None:
    deadline = time.monotonic() + TIMEOUT_S / 4
    while not (project / "runs.log").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    pid = connection.call("host.status")["pid"]
    psutil.Process(pid).kill()
    say(f"Killed the host, pid {pid}, in the middle of that command.")
    (project / "killed").touch()


def _findings(project: Path, events: list[dict[str, Any]]) -> list[tuple[bool, str]]:
    log = project / "runs.log"
    runs = log.read_text(encoding="utf-8").count("ran") if log.exists() else 0
    outputs = [e["text"] for e in events if e["type"] == "result" and e["tool"] == "shell"]
    calc = (project / "calc.py").read_text(encoding="utf-8")
    mail = [e["seq"] for e in events if e["type"] == "queued" and e["sender"] == "peer"]
    delivered = [seq for e in events if e["type"] == "delivered" for seq in e["messages"]]
    return [
        (runs == 1, f"The command ran once: its own log has {runs} line."),
        (
            len(outputs) == 1 and "2 tests passed" in outputs[0],
            f"The new host collected its real output: {' '.join(outputs)!r}.",
        ),
        (
            "a + b" in calc and "a * b" in calc,
            "Both fixes are in calc.py, though bob rewrote it from an older copy.",
        ),
        (
            bool(mail) and all(delivered.count(seq) == 1 for seq in mail),
            f"Each of {len(mail)} messages arrived once.",
        ),
    ]
