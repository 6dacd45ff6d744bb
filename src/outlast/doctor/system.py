"""Probes of `outlast.system`, each in a scratch folder."""

import os
import time
from collections.abc import Callable, Iterator, Mapping

from outlast.doctor.findings import Finding, expect, weakened, working
from outlast.process.identity import Identity, identities
from outlast.system import beneath, daemon, disk, locks, transport
from outlast.system.daemon.contract import Child
from outlast.workspace.watch import Watcher

PATIENCE_S = 20


def probe_daemon(scratch: str, env: Mapping[str, str]) -> Iterator[Finding]:
    """Starts a detached process that holds a lock and listens, and then kills it."""
    lock, log = os.path.join(scratch, "lock"), os.path.join(scratch, "trial.log")
    address = transport.address(scratch, "trial")
    child = daemon.launch(
        "outlast.doctor.trial", ["serve", scratch], log_path=log, env=env, capsule=b"capsule"
    )
    process = Identity(child.pid, identities.started(child.pid) or 0, identities.boot())
    try:
        words = _greeting(address, child, log).split()
        yield working("transport")
        expect(words[:1] == [b"capsule"], "A detached process did not get its keys.")
        if words[1:] == [b"tied"]:
            yield weakened(
                "detached processes",
                "This program runs in a job that nothing may leave, so a host started from here "
                "dies when that job closes.",
                "Run `outlast host start` from an ordinary terminal first.",
            )
        else:
            yield working("detached processes")
        expect(process.is_alive(), "A live process was not recognized.")
        was_held = locks.probe(lock) == "held"
    finally:
        process.kill()
        _wait_until(lambda: child.poll() is not None)
        if os.path.dirname(address) == transport.runtime_folder() and os.path.exists(address):
            os.unlink(address)
    expect(not process.is_alive(), "A killed process still counts as alive.")
    yield working("process identity")
    expect(was_held, "Another process's lock was not seen.")
    _wait_until(lambda: locks.probe(lock) == "free")
    yield working("locks")


def _greeting(address: str, child: Child, log: str) -> bytes:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            stream = transport.connect(address)
            break
        except OSError:
            expect(child.poll() is None, f"A detached process failed: {last_line(log)}")
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    try:
        return b"".join(iter(lambda: stream.receive(PATIENCE_S), b""))
    finally:
        stream.close()


def last_line(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as log:
        return log.read().strip().rpartition("\n")[2]


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


def probe_files(scratch: str) -> Iterator[Finding]:
    path = os.path.join(scratch, "File")
    for data in (b"old", b"new"):
        disk.write_atomically(path, data)
    os.link(path, path + ".link")  # how a command is claimed
    yield working("durable files")

    expect(disk.identity(path) == disk.identity(path + ".link"), "Files have no stable identity.")
    respelled = os.path.join(scratch, "fILE")
    if not os.path.exists(respelled):
        yield working("file identity", "Names are case-sensitive.")
    elif disk.canonical(respelled) == disk.canonical(path):
        yield working("file identity", "Names ignore case.")
    else:
        yield weakened(
            "file identity",
            "This file system ignores case but does not say how a name is stored, so one file may "
            "be recorded under two names.",
            "Keep workspaces on the system's native file system.",
        )

    with beneath.open_folder(scratch, "") as top, open(top.open("File", os.O_RDONLY), "rb") as file:
        expect(file.read() == b"new", "A file did not hold what was written.")
    yield working("confined file access")


def probe_changes(scratch: str) -> Iterator[Finding]:
    watcher = Watcher(scratch)
    try:
        watcher.watch("")
        watcher.drain()
        disk.write_atomically(os.path.join(scratch, "changed"), b"")
        touched = watcher.drain()
    finally:
        watcher.close()
    if touched is None:
        yield weakened(
            "change detection",
            "The workspace is scanned after each command, which is slower in a large one.",
            "Keep generated folders in .gitignore. On Linux, raise the fs.inotify limits.",
        )
    else:
        expect("changed" in touched, "A new file went unnoticed.")
        yield working("change detection")
