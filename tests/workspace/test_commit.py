import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.machine import wait_for

from outlast.client import changes
from outlast.errors import Conflict, OutlastError
from outlast.testing import call
from outlast.workspace import staging

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and hooks")
LINES = "".join(f"line {n}\n" for n in range(1, 31))


def test_commit_holds_one_sessions_changes_and_keeps_the_staging(desk):
    desk.repository(f=LINES, b="old\n", u="old\n", gone="x\n", **{".gitignore": "*.log\n"})
    a, b = desk.agent("a"), desk.agent("b")
    b.edit("f", "line 20\n", "B 20\n"), b.edit("b", "old", "B"), desk.put("u", "user\n")
    desk.git("add", "-A")
    staged = desk.git("diff", "--cached", "-U0")
    a.edit("f", "line 2\n", "A 2\n"), a.write("new", "A\n"), a.write("run.log", "noise")
    a.python("os.remove('gone')")
    done = desk.outlast("commit", "a", "-m", "Only A")
    assert "run.log (ignored by git)" in done.stderr
    assert desk.git("show", "--name-status", "--format=%s").split() == [
        "Only",
        "A",
        "M",
        "f",
        "D",
        "gone",
        "A",
        "new",
    ]
    assert desk.git("show", "HEAD:f") == LINES.replace("line 2\n", "A 2\n")
    changed_lines = [line for line in staged.splitlines() if line[0] in "+-"]
    assert [
        x for x in desk.git("diff", "--cached", "-U0").splitlines() if x[0] in "+-"
    ] == changed_lines
    assert desk.git("diff") == ""

    assert a.commit()["commit"] == ""
    a.edit("f", "A 2\n", "A again\n")
    assert a.commit()["files"] == ["f"]
    a.edit("f", "A again\n", "line 2\n")
    a.commit()
    assert desk.git("show", "HEAD:f") == LINES
    b.commit()
    assert desk.git("status", "--short") == "M  u\n"


def test_commit_refuses_changes_that_rest_on_uncommitted_work(desk):
    desk.repository(f="one\n")
    a, b = desk.agent("a"), desk.agent("b")
    b.edit("f", "one", "two"), a.edit("f", "two", "three")
    with pytest.raises(Conflict, match="in f the session's changes build on"):
        a.commit()
    b.commit(), a.commit()
    assert desk.git("show", "HEAD:f", "HEAD~:f") == "three\ntwo\n"


def test_commit_applies_gits_line_ending_filters(desk):
    desk.repository(f=b"a\r\nb\r\nc\r\n", **{".gitattributes": "f text eol=crlf\n"})
    a = desk.agent("a")
    a.edit("f", "b", "B")
    a.commit()
    assert desk.git("show", "HEAD:f") == "a\nB\nc\n" and desk.git("diff", "HEAD") == ""


@pytest.mark.parametrize(
    ("autocrlf", "committed", "saved"),
    [("input", "\n", "\r\n"), ("true", "\n", "\n"), ("input", "\r\n", "\r\n")],
)
def test_commit_changes_only_the_edited_line_whatever_its_ending(desk, autocrlf, committed, saved):
    desk.repository(f=LINES.replace("\n", committed))
    desk.git("config", "core.autocrlf", autocrlf)
    desk.put("f", LINES.replace("line 30", "user's").replace("\n", saved))
    a = desk.agent("a")
    a.edit("f", "line 2\n", "A\n")
    a.commit()
    assert desk.git("show", "--numstat", "--format=").split() == ["1", "1", "f"]
    assert desk.git("diff", "--numstat").split() == ["1", "1", "f"]


def test_what_was_staged_earlier_does_not_take_a_commit_back(desk):
    desk.repository(f=LINES, gone="0\n", shared="0\n")
    a, b = desk.agent("a"), desk.agent("b")
    a.edit("f", "line 2\n", "draft\n"), b.edit("f", "line 20", "B"), a.edit("gone", "0", "1")
    a.edit("shared", "0", "A"), b.edit("shared", "A", "B"), a.write("new", "draft\n")
    desk.git("add", "-A")
    a.edit("f", "draft", "final"), a.edit("new", "draft", "final"), a.python("os.remove('gone')")
    a.write("intended", "A\n"), desk.git("add", "-N", "intended")
    a.commit()
    assert desk.git("status", "--short") == "M  f\nM  shared\n"


@posix_only
def test_what_a_refusing_hook_mended_is_in_the_next_commit(desk):
    desk.repository(f="old\n", other="old\n")
    hook = "#!/bin/sh\ngrep -q tidy f || { echo tidy | tee f >other; exit 1; }\n"
    desk.put(".git/hooks/pre-commit", hook).chmod(0o755)
    a = desk.agent("a")
    a.edit("f", "old", "messy")
    with pytest.raises(OutlastError, match="no commit"):
        a.commit()
    assert a.commit()["files"] == ["f"] and desk.git("show", "HEAD:f") == "tidy\n"


@posix_only
def test_commit_runs_hooks_and_works_without_a_first_commit(desk):
    desk.git("init", "-q")
    hook = desk.put(".git/hooks/pre-commit", "#!/bin/sh\ngit diff --cached --name-only\nexit 1\n")
    hook.chmod(0o755)
    a = desk.agent("a")
    desk.put("users", "u"), a.write("own", "a")
    with pytest.raises(OutlastError, match=r"no commit:\nown$"):
        a.commit()
    assert desk.git("ls-files") == ""
    hook.unlink()
    a.commit()
    assert desk.git("status", "--short") == "?? users\n"


def test_a_worktree_session_works_apart_until_it_is_merged(desk):
    desk.repository(f="one\n")
    desk.machine.configure('[worktree]\nsetup = "git config --get user.name > prepared"\n')
    desk.machine.model([call("edit", path="f", old="one", new="two"), "Done."])
    try:
        for name in ("first", "second"):
            desk.outlast("run", "Count up", "--worktree", "--name", name, "--sandbox", "off")
    finally:
        desk.machine.configure("")
    assert desk.get("f") == b"one\n"
    desk.outlast("fork", "first", "--name", "forked")
    assert "Merged outlast/first into main: 2 files" in desk.outlast("merge", "first").stdout
    assert "already has all of it" in desk.outlast("merge", "forked").stdout
    assert desk.get("f") == b"two\n" and desk.get("prepared").strip() == b"Test"
    assert desk.git("log", "-1", "--format=%s") == "Count up\n"
    desk.put("f", "three\n"), desk.git("commit", "-qam", "Three")
    desk.git("commit", "-qm", "Apart", "--allow-empty")
    desk.put(
        os.path.join(desk.machine.call("sessions.info", session="second")["workspace"], "f"), "2\n"
    )
    assert "conflict in f" in desk.outlast("merge", "second", code=1).stderr
    assert desk.git("status", "--short") == "" and desk.get("f") == b"three\n"


def test_a_merge_overwrites_no_ignored_file_and_stashes_nobodys_work(desk):
    desk.repository(f="one\n", **{".gitignore": "*.local\n"})
    desk.git("config", "merge.autoStash", "true")
    start = {"workspace": str(desk.root), "env": desk.machine.env, "sandbox": "off"}
    info = desk.machine.call("session.start", role="guest", worktree=True, **start)["session"]
    for name in (".gitignore", "f", "a.local", "b.local/inner", "c.local"):
        desk.put(os.path.join(info["workspace"], name), "theirs\n")
    mine = [desk.put(name, "mine\n") for name in ("a.local", "b.local", "c.local/inner")]
    with pytest.raises(Conflict, match=r"ignored a\.local, b\.local, c\.local/inner"):
        changes.merge(desk.machine, info["id"], env=desk.machine.env)
    assert [path.read_bytes() for path in mine] == [b"mine\n"] * 3
    for path in mine:
        path.unlink()
    desk.put("f", "uncommitted\n")
    with pytest.raises(OutlastError, match="merged nothing"):
        changes.merge(desk.machine, info["id"], env=desk.machine.env)
    assert desk.get("f") == b"uncommitted\n"


def test_unfinished_work_in_git_is_neither_merged_nor_left_behind(desk):
    desk.repository(f="one\n")
    start = {"workspace": str(desk.root), "env": desk.machine.env, "sandbox": "off"}
    info = desk.machine.call("session.start", role="guest", worktree=True, **start)["session"]
    there = Path(info["workspace"])

    def git(*words):
        subprocess.run(["git", *words], cwd=there, env=desk.machine.env, capture_output=True)

    def refused(why):
        with pytest.raises(Conflict, match=why):
            changes.merge(desk.machine, info["id"], env=desk.machine.env)

    desk.put("f", "ours\n"), desk.git("commit", "-qam", "Ours")
    desk.put(there / "f", "theirs\n"), git("commit", "-qam", "Theirs"), git("rebase", "main")
    refused("A rebase is under way")
    git("rebase", "--skip"), git("reset", "--hard", "main~")
    desk.put(there / "f", "stashed\n"), git("stash"), git("merge", "main"), git("stash", "pop")
    refused("unresolved conflicts in .*: f")
    git("reset", "--hard"), git("init", "scaffold"), desk.put(there / "scaffold/app", "")
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    desk.put(there / "module/new", "")
    refused("leave out the work in scaffold, module")
    assert desk.git("log", "--format=%s").split() == ["Ours", "Start"]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_commit_signs_as_the_user_does(desk):
    desk.repository()
    key = desk.root.parent / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", key), ("commit.gpgSign", "true")):
        desk.git("config", *setting)
    a = desk.agent("a")
    a.write("f", "")
    stored = desk.git("cat-file", "commit", a.commit()["commit"])
    assert "BEGIN SSH SIGNATURE" in stored and "author Test <" in stored


def test_a_linked_worktree_is_a_workspace_like_any_other(desk):
    desk.repository(f="one\n", **{".gitignore": "/linked\n*.log\n"})
    desk.git("worktree", "add", "-q", "-b", "side", "linked")
    a = desk.agent("a", "linked")
    a.edit("f", "one", "two"), a.python("open('g', 'w'); open('noise.log', 'w')")
    assert list(a.changed()) == ["f", "g"]
    a.undo(paths=["g"])
    assert a.commit()["files"] == ["f"]
    assert desk.git("show", "main:f", "side:f") == "one\ntwo\n"
    assert desk.git("status", "--short", inside="linked") == ""


def test_commits_made_at_once_revert_nothing(desk):
    desk.repository()
    agents = [desk.agent(name) for name in "abcd"]
    for agent in agents:
        agent.write(agent.name, "")
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda agent: agent.commit()["commit"], agents))
    assert desk.git("ls-tree", "--name-only", "HEAD").split() == list("abcd")
    assert desk.git("status", "--short") == ""


def test_a_commit_that_a_kill_or_a_locked_index_cut_short_is_finished(desk, tmp_path, monkeypatch):
    desk.repository(f="0\n")
    a = desk.agent("cut")
    a.edit("f", "0", "1")
    (tmp_path / "armed").write_text("workspace.commit.after 1", encoding="utf-8")
    desk.outlast("commit", "cut", "-m", "One", env={"OUTLAST_FAULTS": str(tmp_path)}, code=None)
    assert desk.git("status", "--short") == "MM f\n"
    assert "index now agrees" in a.commit()["output"] and desk.git("status", "--short") == ""

    a.edit("f", "1", "2")
    lock = desk.put(".git/index.lock", "")
    monkeypatch.setattr(staging, "LOCK_PATIENCE_S", 0)
    with pytest.raises(Conflict, match="index is locked"):
        a.commit("Two")
    lock.unlink()
    assert a.commit()["commit"] == desk.git("rev-parse", "HEAD").strip()
    assert desk.git("status", "--short") == ""
    assert desk.git("log", "--format=%s").split() == ["Two", "One", "Start"]


@posix_only
def test_no_session_writes_while_a_hook_has_the_folder_put_aside(desk):
    desk.repository(f="old\n")
    a, b = desk.agent("hooked"), desk.agent("b")
    a.write("own", ""), b.edit("f", "old", "new")
    hook = "git diff >../aside; git checkout -q f; : >../in-hook\n"
    hook += "until [ -e ../out ]; do sleep 0.01; done; git apply ../aside"
    desk.put(".git/hooks/pre-commit", f"#!/bin/sh\n{hook}\n").chmod(0o755)
    running = b.hold_the_lease()
    committing = desk.machine.spawn("commit", "hooked", "-m", "Own", cwd=desk.root)
    assert "Waiting for the lease, held by b" in committing.stderr.readline()
    desk.put("../go", ""), b.finish(running)
    wait_for(lambda: desk.get("../in-hook") is not None)
    waiting = b.start("edit", path="f", old="new", new="newer")
    assert "held by the user (commit hooked)" in b.wait_until_waiting()
    desk.put("../out", "")
    assert committing.wait() == 0 and not b.finish(waiting).get("failed")
    assert desk.get("f") == b"newer\n" and desk.git("status", "--short") == " M f\n"


@posix_only
def test_a_command_that_runs_outlast_does_not_wait_for_its_own_lease(desk):
    desk.repository()
    desk.put(".git/hooks/pre-commit", "#!/bin/sh\n").chmod(0o755)
    lead, kept, dropped = map(desk.agent, ("lead", "kept", "dropped"))
    kept.write("kept", ""), dropped.write("dropped", "")
    steps = ("commit kept -m Kept", "undo dropped", "exec --sandbox off -- touch nested")
    lead.shell(" && ".join(f"python -m outlast {step}" for step in steps))
    assert sorted(os.listdir(desk.root)) == [".git", "kept", "nested"]
    assert desk.git("ls-files") == "kept\n"
