"""What every backend does, end to end. Where they differ, the test says which declares what."""

import contextlib
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support.machine import is_alive, wait_for

from outlast.system import transport
from outlast.testing import ScriptedModel, call
from sandbox.rig import Guest


def commit_something(guest):
    guest.git("init")
    guest.write({"a": "1"})
    guest.git("add", "a")
    guest.git("commit", "-m", "first")


def test_writes_stay_in_the_workspace_and_a_denial_names_the_rule(guest, host):
    guest.run("echo in > file && echo tmp > $TMPDIR/file && echo kept > $XDG_CACHE_HOME-file")
    assert guest.read("file") == "in\n"
    assert guest.run("cat $TMPDIR/file $XDG_CACHE_HOME-file") == "tmp\nkept"
    text = guest.run("echo out > ~/file", code=None)
    assert f"{host.user / 'file'} cannot be written: only the workspace" in text
    assert not (host.user / "file").exists()
    assert sorted(path.name for path in guest.root.iterdir()) == ["file"]


def test_read_only(host):
    guest = Guest(host, sandbox="read-only")
    guest.write({"file": "text"})
    assert guest.run("cat file && touch $TMPDIR/x") == "text"
    assert "the session is read-only" in guest.run("echo x > ./file", code=None)
    assert "read-only" in guest.use("write", path="new", content="x")["text"]
    assert guest.read("file") == "text" and not (guest.root / "new").exists()


def test_credentials_the_home_and_other_projects_are_hidden(guest, host):
    (host.user / ".ssh").mkdir(exist_ok=True)
    for name in (".ssh/id", ".netrc", ".profile"):
        (host.user / name).write_text(f"content of {name}", encoding="utf-8")
    Guest(host).run("echo content > $TMPDIR/theirs && echo content > $XDG_CACHE_HOME-theirs")
    theirs = [*Path(host.home.work).rglob("*theirs")]
    assert len(theirs) >= 2 and guest.run("cat ~/.profile") == "content of .profile"
    paths = " ".join(map(str, ["~/.ssh/id", "~/.netrc", host.home.config, *theirs]))
    text = guest.run(f"cat {paths}", code=None)
    assert "content" not in text and "backend" not in text
    assert f"{host.user / '.ssh/id'} is hidden: credentials" in text
    assert "credentials" in guest.use("read", path=str(host.user / ".ssh/id"))["text"]


def test_search_is_confined_and_sees_the_sessions_own_files(guest, host):
    (host.user / ".aws").mkdir(exist_ok=True)
    (host.user / ".aws/file").write_text("needle: hidden", encoding="utf-8")
    guest.write({"folder/file": "needle: mine"})
    guest.run("ln -s ~/.aws link && echo needle: private > $TMPDIR/note")
    assert (
        "needle: private"
        in guest.use("search", pattern="needle", path=guest.run("echo $TMPDIR"))["text"]
    )
    swap = "import os\nwhile 1:\n for n in 'folder', 'link': os.rename(n, 'x'); os.rename('x', n)"
    guest.use("shell", command=f'python -c "{swap}"', background=True)
    found = "".join(guest.use("search", pattern="needle")["text"] for _ in range(30))
    guest.use("job", action="kill", id="j1")
    assert "mine" in found and "hidden" not in found


def test_a_command_cannot_reach_the_host_or_the_users_sockets(guest, host):
    guest.write(
        {
            "connect.py": "import socket, sys\n"
            "for path in sys.argv[1:]:\n"
            "    try: socket.socket(socket.AF_UNIX).connect(path)\n"
            "    except OSError: print('blocked')\n"
        }
    )
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as agent:
        agent.bind(f"{folder}/agent")
        agent.listen()
        names = [transport.address(host.home.path, n) for n in ("host", "keeper", host.backend)]
        text = guest.run(f"python -S connect.py {' '.join(names)} {folder}/agent")
    assert text.split() == ["blocked"] * 4


def test_a_command_cannot_approve_for_itself(guest, host):
    waiting = Guest(host)
    started = waiting.start("shell", command="true", grant="files.test")
    waiting.asked()
    guest.run(f"{sys.executable} -m outlast approve {waiting.id}", code=None)
    assert "denied" in waiting.answer(started, allow=False)[1]["text"]


def test_signals_do_not_leave_the_sandbox(guest, host):
    if host.backend == "landlock":
        from outlast.sandbox.landlock import Landlock

        if "signals" not in Landlock().enforces:
            pytest.skip("this kernel's Landlock does not declare it")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        guest.run(f"kill {bystander.pid}", code=None)
        guest.run(f"kill -0 {host.call('host.status')['pid']}", code=None)
        assert bystander.poll() is None
    guest.run("sleep 60 & kill $!; wait $!", code=143)

    other = Guest(host)
    other.use("shell", command="touch ~/by-job; exec sleep 61", background=True)
    keeper = psutil.Process(host.call("host.status")["keeper_pid"])
    job = wait_for(lambda: running_under(keeper, ["sleep", "61"]))
    guest.run(f"kill {job.pid}", code=None)
    assert is_alive(job) and not (host.user / "by-job").exists()
    other.use("job", action="kill", id="j1")


def running_under(top, argv):
    for process in top.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.cmdline() == argv:
                return process
    return None


def test_exit_codes_come_through_and_leftovers_become_a_job(guest):
    assert "job" not in guest.run("exit 7", code=7)
    guest.run("kill -KILL $$", code=137)
    text = guest.run("(until [ -e go ]; do sleep 0.02; done; echo late > late) & echo done")
    assert text.startswith("done") and "job j1" in text
    guest.write({"go": ""})
    guest.use("job", action="wait", id="j1")
    assert guest.read("late") == "late\n"


def test_git_commits_while_hooks_config_and_settings_stay_as_they_were(guest):
    commit_something(guest)
    config = guest.read(".git/config")
    guest.run("git commit -q --allow-empty -m checked", tool="check")
    guest.run("echo 2 > a && git commit -qam second && git switch -qc topic")
    assert "second" in guest.git("log", "-1")
    text = guest.use(
        "shell",
        command="echo x > .git/hooks/pre-commit; git config core.pager x; echo . > .git/commondir;"
        "echo {} > .mcp.json; mkdir .outlast",
    )["text"]
    assert "protected" in text and ".mcp.json" in text and ".git/hooks" in text
    assert guest.read(".git/config") == config
    for name in (".git/hooks/pre-commit", ".git/commondir", ".mcp.json", ".outlast"):
        assert not (guest.root / name).exists()


def test_what_a_leftover_does_to_a_protected_path_is_reported(guest, host):
    if host.backend == "seatbelt":
        pytest.skip("Seatbelt blocks it")
    guest.run("(until [ -e go ]; do sleep 0.02; done; echo {} > .mcp.json) & true")
    guest.write({"go": ""})
    guest.use("job", action="wait", id="j1")
    assert ".mcp.json changed" in host.events(guest.id, "noted")[-1]["text"]


def test_file_tools_reach_no_protected_file_by_another_name(host, tmp_path):
    for name in ("servers.json", ".outlast/config.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n", encoding="utf-8")
    (tmp_path / ".mcp.json").symlink_to("servers.json")
    (tmp_path / "twin").hardlink_to(tmp_path / ".outlast/config.toml")
    (tmp_path / "servers.json").write_text('{"mcpServers": {}}\n', encoding="utf-8")
    guest = Guest(host, tmp_path)
    for name in (".mcp.json", "servers.json", "twin"):
        assert "protected" in guest.use("edit", path=name, old="\n", new="\n\n")["text"]
    assert guest.read(".outlast/config.toml") == "\n"


def test_the_repository_cannot_be_swapped_for_another(guest, host):
    if host.backend == "landlock":
        pytest.skip("Landlock declares no protection inside the workspace")
    commit_something(guest)
    guest.run("mv .git old", code=None)
    assert not (guest.root / "old/hooks").exists()


def test_git_in_a_linked_worktree(guest, host):
    commit_something(guest)
    guest.git("worktree", "add", f"{guest.root}-linked")
    linked = Guest(host, f"{guest.root}-linked")
    config, pointer = guest.read(".git/config"), linked.read(".git")
    linked.run("echo 2 > b && git add b && git commit -qm second")
    assert "second" in linked.git("log", "-1")
    attempts = (
        f"echo x > {guest.root}/.git/hooks/post-commit; git config a.b c; echo x > {guest.root}/a"
    )
    assert "protected" in linked.use("shell", command=f"{attempts}; echo x > .git")["text"]
    assert not (guest.root / ".git/hooks/post-commit").exists()
    assert (guest.read(".git/config"), linked.read(".git"), guest.read("a")) == (
        config,
        pointer,
        "1",
    )


def test_a_grant_is_for_one_path_and_one_command_unless_remembered(guest, host):
    (shared := host.user / f"shared-{guest.id}").mkdir()
    write = {"command": f"echo x >> {shared}/file", "grant": str(shared), "reason": "a log"}
    _, denied = guest.answer(guest.start("shell", **write), allow=False, note="not there")
    assert "not there" in denied["text"] and not (shared / "file").exists()
    asked, _ = guest.answer(guest.start("shell", **write))
    assert (asked["subject"], asked["reason"]) == (str(shared), "Write access. a log")
    guest.run(write["command"], code=None)
    guest.answer(guest.start("shell", **write), remember=True)
    Guest(host, guest.root).run(write["command"])
    Guest(host).run(write["command"], code=None)
    assert (shared / "file").read_text(encoding="utf-8") == "x\n" * 3
    (rule,) = host.call("rules.list", workspace=str(guest.root))
    host.call("rules.remove", ids=[rule["id"]])
    guest.run(write["command"], code=None)
    assert "cannot be granted" in guest.use("shell", command="true", grant=host.home.path)["text"]


def test_a_folder_that_is_missing_is_made_once_it_is_granted(guest, host):
    folder = host.user / f"state-{guest.id}"
    write = {"command": f"touch {folder}/file", "grant": str(folder)}
    assert "end the grant with `/`" in guest.use("shell", **write)["text"]
    write["grant"] += "/"
    guest.answer(guest.start("shell", **write), allow=False)
    assert not folder.exists()
    asked, _ = guest.answer(guest.start("shell", **write))
    assert "new folder" in asked["reason"] and (folder / "file").exists()


def test_a_file_in_the_users_own_tmp_is_seen_or_explained(guest, host):
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir="/tmp") as log:
        print("the user's log", file=log, flush=True)
        assert "the user's log" in guest.use("read", path=log.name)["text"]
        started = guest.start("shell", command=f"cat {log.name}")
        if host.backend == "bubblewrap":
            assert "a /tmp of their own" in guest.finish(started)["text"]
            started = guest.start("shell", command=f"cat {log.name}", grant=log.name)
            guest.answer(started)
        assert guest.finish(started)["text"] == "the user's log"


def terminal_results(guest, *steps):
    """Only a model has the terminal tool."""
    script = [call("terminal", **{"id": "t1", **step}) for step in steps]
    with ScriptedModel([*script, "done"]) as model:
        name = f"terminal-{guest.id}"
        guest.machine.outlast("run", "go", "--name", name, cwd=guest.root, env=model.env())
    return guest.machine.events(name, "result")


def test_a_terminal_is_confined_and_keeps_job_control(guest, host):
    steps = [
        {"action": "open", "id": "", "command": "PS1='$ ' exec bash --norc", "pattern": r"\$"},
        {"text": "echo x > ~/by-terminal; echo code-$?-$OPENAI_API_KEY-\n", "pattern": "code-1--"},
        {"text": "sh -c 'echo up-$((1+1)); exec sleep 60'\n", "pattern": "up-2"},
        {"action": "keys", "keys": ["Ctrl-Z"], "pattern": "Stopped"},
        {"text": "bg; jobs; kill -9 %1\n", "pattern": "Running"},
    ]
    results = terminal_results(guest, *({"action": "type"} | s for s in steps), {"action": "close"})
    for step, result in zip(steps, results, strict=False):
        assert re.search(step["pattern"], result["text"]) and not result.get("failed"), result
    assert "Running " in results[4]["text"] and not (host.user / "by-terminal").exists()


def test_ctrl_c_reaches_the_program_and_not_its_sandbox(guest):
    command = "trap 'echo caught; sleep 0.1; exit 5' INT; echo ready; while :; do sleep 0.05; done"
    opened = {"action": "open", "id": "", "command": command, "pattern": "(?m)^ready"}
    *_, ended = terminal_results(
        guest, opened, {"action": "keys", "keys": ["Ctrl-C"], "pattern": "never"}
    )
    assert ended["exit_code"] == 5, ended["text"]


def test_exec_has_the_same_policy(guest, host):
    script = "echo x > ~/by-exec; echo {} > .mcp.json; exit 3"
    done = host.outlast("exec", "--", "sh", "-c", script, cwd=guest.root, code=3)
    assert "by-exec cannot be written" in done.stderr
    assert list(guest.root.iterdir()) == []
    if host.backend != "seatbelt":  # sandbox-exec has a code of its own for it
        host.outlast("exec", "--", "no-such-program", cwd=guest.root, code=127)
