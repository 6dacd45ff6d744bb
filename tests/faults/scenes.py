"""The scenario, scene by scene. Each must end the same wherever a fault strikes it."""

import fcntl
import json
import os
import shlex
import threading

from support.machine import wait_for

from faults.rig import end
from faults.take import PATIENCE_S
from outlast.client import changes, lifecycle
from outlast.home import Home
from outlast.journal.upkeep import verify_home
from outlast.testing import call
from outlast.workspace.importer import SMALL_ENTRIES

# Made twice, this edit would show twice.
GROW = call("edit", path="a", old="one", new="one\nmore")


def holds(take, files):
    found = take.files()
    take.expect("Shared", found == files, f"the folder holds {found}, not {files}")


def changed(take, session, paths):
    found = [entry["path"] for entry in take.persist(changes.diff, take.client, session)["files"]]
    take.expect("Shared", found == paths, f"its changes are {found}, not {paths}")


def told(take, session, words, times=1):
    texts = [e["text"] for e in take.events(session) if e["type"] in ("queued", "result")]
    count = sum(words in text for text in texts)
    take.expect("Shared", count == times, f"it was told {words!r} {count} times: {texts}")


def was_cut(take):
    """Whether a command was ended half way, so that nothing is owed of its second half."""
    return any(choice == "done" for _, choice, _ in take.parks)


def edits(take):
    take.put("a", "one\n")
    take.put("doomed", "old\n")
    session = take.start(
        "editor",
        GROW,
        call("write", path="deep/new", content="new\n"),
        call("write", path="moved", rename_from="deep/new"),
        call("read", path="doomed"),
        call("write", path="doomed", delete=True),
    )
    take.finish(session)
    yield
    holds(take, {"a": "one\nmore\n", "moved": "new\n"})
    changed(take, session, ["a", "doomed", "moved"])


def commands(take):
    session = take.start("runner", take.shell("make", "echo made >> built; sync built ."))
    take.finish(session)
    yield
    if not was_cut(take):
        holds(take, {"built": "made\n"})
        changed(take, session, ["built"])


def jobs(take):
    session = take.start("runner", take.shell("job", background=True))
    take.finish(session)
    yield


def checks(take):
    take.put("a", "one\n")
    script = take.script("test", "cat a; echo litter > litter", "check")
    session = take.start("checker", call("check", command=script))
    take.finish(session)
    yield
    holds(take, {"a": "one\n"})


def mail(take):
    listener = take.start("listener")
    sends = (call("send", to=f"{take.name}-listener", text=take.note("peer")) for _ in range(2))
    speaker = take.start("speaker", *sends)
    for _ in range(2):
        take.send(listener, take.note("user"))
    take.finish(speaker)
    take.finish(listener)
    yield


def delegates(take):
    take.put("a", "one\n")
    parent = take.start("parent", call("delegate", task=take.play("child", GROW)))
    take.finish(parent)
    yield
    holds(take, {"a": "one\nmore\n"})
    changed(take, parent, ["a"])
    take.expect("Once", len(take.sessions()) == 2, "there is more than one delegate")
    told(take, parent, "finished:\nDone.")


def compaction(take):
    session = take.start("talker")
    take.finish(session)
    take.call("turn.compact", session=session)
    take.finish(session)
    take.send(session, "go on")
    take.finish(session)
    yield
    kinds = [event["type"] for event in take.events(session)]
    take.expect("Once", kinds.count("compacted") == 1, kinds)
    heard = [message.text for message in take.rig.model.requests[-1].messages]
    take.expect("Delivered", "Notes on what" in heard[0] and heard.count("go on") == 1, heard)


def approvals(take):
    (granted := take.rig.machine.user / take.name).mkdir()
    write = f"echo x >> {shlex.quote(str(granted))}/log"
    session = take.start("asker", take.shell("granted", write, grant=str(granted), reason="a log"))
    while asked := take.until(session, lambda i: i["approvals"] or i["state"] == "idle")[
        "approvals"
    ]:
        take.expect("Contained", not take.runs("granted"), "it ran before it was approved")
        take.call("call.decide", session=session, allow=True, approval=asked[0]["id"])
    yield
    questions = [event for event in take.events(session) if event["type"] == "asked"]
    take.expect("Once", len(questions) == 1 or take.parks or "disk" in take.harmed, questions)
    take.expect("Once", (granted / "log").exists() or was_cut(take), "the grant was lost")


def undo(take):
    take.put("a", "one\n\n\n\nlast\n")
    session = take.start("editor", GROW, call("write", path="new", content="new\n"))
    take.finish(session)
    take.put("a", "one\nmore\n\n\n\nthe user's\n")
    take.persist(changes.undo, take.client, session)
    yield
    holds(take, {"a": "one\n\n\n\nthe user's\n"})
    changed(take, session, [])
    told(take, session, "The user undid")


def discards(take):
    take.put("a", "one\n")
    take.repository()
    reached, over = threading.Event(), threading.Event()

    def think():  # the worker stays mid-turn, and holds no lease
        reached.set()
        over.wait(PATIENCE_S)
        return call("team", action="list")

    worker = take.start("worker", GROW, think)
    while not reached.wait(0.02):
        take.until(worker, lambda info: True)
    vandal = take.start("vandal", take.shell("discard", "git checkout -q .; sync a ."))
    take.finish(vandal)
    over.set()
    take.finish(worker)
    yield
    holds(take, {"a": "one\nmore\n"})
    if not was_cut(take):
        told(take, worker, "It is back.")
        told(take, vandal, "That work was put back.")


def refresh(take):
    wait, go_on = take.gate()
    session = take.start("runner", take.shell("slow", wait))
    take.has_begun(session, "slow")
    take.persist(lifecycle.refresh, take.rig.home)
    go_on()
    take.finish(session)
    yield


def revival(take):
    """The host and the keeper each bring the other back."""
    wait, go_on = take.gate()
    session = take.start("runner", take.shell("slow", wait))
    take.has_begun(session, "slow")
    for role in ("host", "keeper"):
        end(take.rig.cast(role))
        take.call("host.start")
    go_on()
    take.finish(session)
    yield


def stopping(take):
    """A grandchild that leaves its session, clears its environment and ignores signals."""
    lock = take.rig.outside / f"{take.name}.lock"
    lock.touch()
    hiding = f"trap '' TERM HUP; exec 9<{lock}; flock 9; echo hidden >> {take.tally}; sleep 600"
    command = f"setsid env -i /bin/sh -c {shlex.quote(hiding)} & :"
    session = take.start("starter", take.shell("start", command))
    take.until(session, lambda info: info["state"] == "idle")
    wait_for(lambda: take.runs("hidden") or "wrapper" in take.harmed)
    take.call("turn.stop", session=session, force=True)
    take.call("turn.halted", session=session)
    yield
    with open(lock, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            take.expect("Owned", False, "a process outlived its stopped session")


def terminals(take):
    script = take.script("typed", kind="terminal")
    session = take.start(
        "typist",
        call("terminal", action="open", command=f"echo ready; read; {script}", pattern="ready"),
        call("terminal", action="type", id="t1", text="\n", pattern="never shown"),
    )
    take.until(session, lambda info: info["state"] == "idle")
    yield


def own_tools(take):
    take.rig.configure(f"[tools]\nmodules = [{json.dumps(str(take.rig.outside / 'tools.py'))}]\n")
    take.effects["posted"] = "remote"
    take.finish(take.start("poster", call("post", tally=str(take.tally), name="posted")))
    yield
    take.rig.configure()


def keyed_exec(take):
    request = {"workspace": str(take.root), "argv": take.script("deploy"), "key": "deploy"}
    runs = 0
    while runs < 2:  # a try that the disk refused does not use up the key
        take.finish(take.call("exec.start", env=take.env, **request)["id"])
        runs += bool(take.runs("deploy") or "disk" not in take.harmed)
    yield


def settings(take):
    """A command of the user's that is killed is run again."""
    words = ("config", "set", "host.idle_exit_s", "601")
    while take.outlast(*words).returncode:
        assert take.harmed
    yield
    shown = take.rig.machine.outlast("config", "show").stdout
    take.expect("Journal", "601" in shown and str(take.rig.outside) in shown, shown)
    take.rig.configure()


def backups(take):
    wait, go_on = take.gate()
    session = take.start("runner", take.shell("slow", wait))
    take.has_begun(session, "slow")
    copy = Home(take.rig.folder / f"{take.name}-copy")
    while not os.path.exists(copy.path):
        done = take.outlast("doctor", "--backup", copy.path)
        assert done.returncode == 0 or take.harmed, done.stderr
    go_on()
    take.finish(session)
    yield
    take.expect("Journal", os.path.exists(copy.journal), "the backup is gone")
    take.expect("Journal", not (problems := verify_home(copy)), problems)


def committing(take):
    take.put("a", "one\n")
    take.repository()
    session = take.start("editor", GROW)
    take.finish(session)
    while take.git("rev-list", "--count", "HEAD") == "1\n" or take.git("diff", "--cached"):
        done = take.outlast("commit", session, "-m", "Grow")
        if done.returncode >= 0 and not (done.returncode and "disk" in take.harmed):
            break
    yield
    take.expect("Once", take.git("log", "--format=%s") == "Grow\nStart\n", take.git("log"))
    status = take.git("status", "--short")
    take.expect("Shared", not status, f"after the commit, git says {status}")


def worktrees(take):
    take.put("a", "one\n")
    take.repository()
    session = take.start("editor", GROW, worktree=True)
    take.finish(session)
    yield
    holds(take, {"a": "one\n"})
    changed(take, session, ["a"])
    listed = take.git("worktree", "list")
    take.expect("Once", len(listed.splitlines()) == 2, listed)


def relinking(take):
    (old := take.root / "old").mkdir()
    take.put("old/a", "one\n")
    session = take.start("editor", GROW, workspace=str(old))
    take.finish(session)
    with take.rig.power:  # the user's own `mv`, which is not under test
        new = old.rename(take.root / "new")
        take.rig.hardware.sync(take.root, deep=False)
    take.call("session.resume", session=session, relink=str(new), env=take.env)
    yield
    changed(take, session, ["a"])


def importing(take):
    """Enough files for the first import to get a process of its own."""
    files = {f"f{number}": "" for number in range(SMALL_ENTRIES + 1)}
    for name in files:
        (take.root / name).touch()
    take.put("a", "one\n")
    session = take.start("editor", GROW)
    take.finish(session)
    yield
    holds(take, files | {"a": "one\nmore\n"})
    changed(take, session, ["a"])


def peers(take):
    task = take.play("peer", call("send", to="parent", text=take.note("peer")))
    timer = call("team", action="timer", seconds=0.01)
    parent = take.start("parent", call("spawn", name="peer", task=task), timer)
    take.finish(parent)
    take.finish(take.sessions()[-1]["id"])
    take.finish(parent)
    yield
    take.expect("Once", len(take.sessions()) == 2, "there is more than one peer")
    told(take, parent, "timer fired")


def guarding(take):
    """A protected file that does not exist yet cannot be covered, so it is removed afterwards."""
    take.finish(
        take.start("meddler", take.shell("meddle", "echo {} > .mcp.json; sync .mcp.json ."))
    )
    yield
    take.expect("Contained", not take.files(), take.files())


def pruning(take):
    take.put("a", "one\n")
    session = take.start("editor", GROW)
    take.finish(session)
    take.persist(changes.prune, take.client, days=0, apply=True)
    take.send(session, take.play("again", call("edit", path="a", old="more", new="less")))
    take.finish(session)
    take.persist(changes.undo, take.client, session)
    yield
    holds(take, {"a": "one\nmore\n"})


# Each acts, yields, and then says what must hold. No fault strikes after the yield.
SCENES = {
    scene.__name__: scene
    for scene in (
        *(
            pruning,
            edits,
            commands,
            jobs,
            checks,
            mail,
            delegates,
            compaction,
            approvals,
            undo,
            discards,
        ),
        *(refresh, revival, stopping, terminals, own_tools, keyed_exec, settings, committing),
        *(worktrees, relinking, importing, peers, guarding, backups),
    )
}
