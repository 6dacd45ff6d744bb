"""The blocking Python API."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from bridges.rig import kill_host_during, lose_command
from support.machine import HAS_SANDBOX, wait_for

import outlast.client
from outlast import Client, errors, events
from outlast.client import Live
from outlast.testing import attempts, call, http_error, reply

asks = pytest.mark.skipif(not HAS_SANDBOX, reason="a grant is asked for only in a sandbox")


def client_of(place):
    return Client(place.project, env=place.env)


def test_a_task_is_done_through_a_host_kill(place):
    place.model([call("shell", command=place.gated_command()), "Done."])
    with client_of(place) as client, ThreadPoolExecutor() as threads:
        session = client.start("work")
        answer, seen = threads.submit(session.wait), threads.submit(list, session.events())
        kill_host_during(place)
        assert answer.result() == "Done."
        stored = [item for item in seen.result() if not isinstance(item, Live)]
        assert stored == list(session.history())
    (result,) = [event for event in stored if isinstance(event, events.Result)]
    assert "finished effect" in result.text and place.read("effect.count") == "x"


def test_a_wait_brings_its_own_key_back_when_host_and_keeper_die(machine):
    machine.model([call("shell", command=machine.gated_command()), "Done."])
    with client_of(machine) as client, ThreadPoolExecutor() as threads:
        session = client.start("work")
        answer = threads.submit(session.wait)
        lose_command(machine)
        with pytest.raises(errors.NeedsPerson, match="--retry") as parked:
            answer.result()
        assert parked.value.session == session.id and session.info().state == "parked"
        session.resolve("done")
        assert session.wait() == "Done." and machine.read("effect.count") == "x"


def test_a_name_finds_the_same_task_and_never_another(place):
    model = place.model(lambda request: f"Answer {request.step}.")
    task = f"use {model.key} for it"  # stored with the key redacted
    with client_of(place) as client:
        first = client.start(task, name="job")
        assert first.wait() == "Answer 0."
        message = first.send("more", key="second")
        assert first.wait() == "Answer 1."
        again = client.start(task, name="job")
        assert (again.id, again.wait(timeout_s=0)) == (first.id, "Answer 0.")
        assert again.send("more", key="second") == message and again.wait() == "Answer 1."
        assert client.session("job").wait() == "Answer 1." and len(model.requests) == 2
        with pytest.raises(errors.Conflict, match="another message"):
            again.send("other", key="second")
        with pytest.raises(errors.Conflict, match="another task"):
            client.start("something else", name="job")
        assert first.id in [info.id for info in client.sessions()]
        assert first.archive().state == "archived"
        assert client.start("something else", name="job").id != first.id


def test_text_streams_before_it_is_stored(place):
    place.model([reply("one two three", chunk_chars=4, pace_s=0.02)])
    with client_of(place) as client:
        session, text = client.start(), ""
        for item in session.events(forever=True):
            match item:
                case events.Created():
                    session.send("count")
                case Live(kind="text"):
                    text += item.text
                case events.Replied():
                    break
    assert text == "one two three"


@asks
def test_approvals_stop_a_wait_and_can_be_answered_in_the_loop(place):
    asking = [call("shell", command="echo granted", grant=f"{n}.files.test") for n in "abc"]
    model = place.model([*asking, "Done."])
    with client_of(place) as client:
        session = client.start("work")
        with pytest.raises(errors.NeedsPerson, match=r"files\.test"):
            session.wait()
        after = session.info().seq
        assert session.deny(note="not yet").subject == "a.files.test"
        for item in session.events(after):
            if isinstance(item, events.Asked):
                session.approve(item.id)
        assert isinstance(item, events.TurnEnded)
        with pytest.raises(errors.NotFound):
            session.approve()
    denied, *granted = model.requests[-1].results
    assert "not yet" in denied and [text.strip() for text in granted] == ["granted"] * 2


def test_each_way_of_having_no_answer_has_its_error(place):
    refusal = http_error(400, "no such model")
    place.model([attempts(refusal, call("shell", command=place.gated_command())), "Done."])
    with client_of(place) as client, ThreadPoolExecutor() as threads:
        session = client.start("work")
        with pytest.raises(errors.TurnFailed, match="no such model"):
            session.wait()
        session.resume()
        wait_for(lambda: place.read("effect.count"))
        with pytest.raises(errors.TimedOut):
            session.wait(timeout_s=0.05)
        with client_of(place) as other:
            waiting = threads.submit(other.session(session.id).wait)
        with pytest.raises(errors.HostUnavailable, match="closed"):
            waiting.result()
        session.interrupt()
        with pytest.raises(errors.TurnInterrupted):
            session.wait()
        session.resume()
        assert session.wait() == "Done."
        assert session.fork(name="twin").info().state == "idle"
        with pytest.raises(errors.NotFound):
            client.session("nobody")
        with pytest.raises(errors.UsageError, match="sandbox"):
            client.start("work", sandbox="none")
    bare = {name: value for name, value in place.env.items() if "KEY" not in name.split("_")}
    with pytest.raises(errors.MissingKey):
        Client(place.project, env=bare).start("work", model="anthropic:some-model")


def test_changes_are_shown_undone_and_committed_however_paths_are_spelled(place):
    place.git("init")
    writes = [call("write", path=name, content="new\n") for name in ("a.txt", "sub/b.txt")]
    place.model([writes, call("shell", command="echo made > c.txt"), "Done."])
    with client_of(place) as client:
        session = client.start("work")
        session.wait()
        assert [file.path for file in session.diff().files] == ["a.txt", "c.txt", "sub/b.txt"]
        assert "+new" in str(session.diff("a.txt")) and b"b/sub/b.txt" in session.patch("sub/")
        with pytest.raises(errors.NeedsPerson, match=r"c\.txt"):
            session.undo()
        assert len(session.undo(dry_run=True).files) == 3 and place.read("a.txt") == "new\n"
        session.undo(keep=[place.project / "a.txt", "./sub"], yes=True)
        assert [place.read(name) for name in ("a.txt", "sub/b.txt", "c.txt")] == ["new\n"] * 2 + [
            ""
        ]
        with pytest.raises(errors.UsageError, match="outside"):
            session.undo("../a.txt")
        assert session.commit("Add a", "a.txt").files == ["a.txt"]
        assert place.git("show", "--format=%s", "--name-only").split() == ["Add", "a", "a.txt"]
        place.model([call("write", path="far.txt", content="far\n"), "Done."])
    with client_of(place) as client:
        apart = client.start("work apart", worktree=True)
        assert apart.wait() == "Done." and not place.read("far.txt")
        assert apart.merge().files == ["far.txt"] and place.read("far.txt") == "far\n"


def test_an_undo_takes_back_nothing_that_was_not_meant(place, tmp_path):
    place.model(
        [
            call("write", path="first", content="1"),
            "One.",
            call("shell", command="echo 2 > second"),
            "Two.",
        ]
    )
    with client_of(place) as client, Client(tmp_path, env=place.env) as elsewhere:
        session = client.start("work", name="undone-by-key")
        session.wait()
        undone = session.undo(key="round 0")
        assert [file.path for file in undone.files] == ["first"]
        assert session.undo(key="nothing left").files == []
        session.send("more")
        session.wait()
        assert session.undo(key="round 0") == undone and not session.undo(key="nothing left").files
        with pytest.raises(errors.NotFound, match="no message"):
            session.wait(10**9)
        with pytest.raises(errors.UsageError, match="empty"):
            session.undo([], yes=True)
        with pytest.raises(errors.NotFound, match=session.id):
            elsewhere.session(session.name)
        assert place.read("second").strip() == "2" and elsewhere.session(session.id).name


def test_output_that_was_redacted_says_so(place):
    place.write("settings", secret := "a-password-0123456789")
    with Client(place.project, env=place.env | {"DATABASE_PASSWORD": secret}) as client:
        done = client.exec(["python", "-c", "print(open('settings').read())"])
        assert done.text.strip() == "[redacted]" and "altered" in done.note
        assert client.exec(["python", "-c", "print('[redacted]')"]).note == ""


def test_a_keyed_command_runs_once_through_a_host_kill(place):
    command = place.gated_command(exit_code=3)
    with client_of(place) as client, ThreadPoolExecutor() as threads:
        running = threads.submit(client.exec, command, key="once")
        kill_host_during(place)
        done = running.result()
        assert (done.exit_code, done.text.split()) == (3, ["began", "effect", "finished", "effect"])
        assert client.exec(command, key="once") == done and place.read("effect.count") == "x"
        with pytest.raises(errors.Conflict):
            client.exec("echo other", key="once")
        program = "import sys; sys.stderr.buffer.write(sys.stdin.buffer.read())"
        echoed = client.exec(["python", "-c", program], stdin=b"\xff\0")
        assert (echoed.exit_code, echoed.stdout, echoed.stderr) == (0, b"", b"\xff\0")
        slow = client.exec(["python", "-c", "import time; time.sleep(60)"], timeout_s=0.1)
        assert slow.exit_code == 124 and "Timed out" in slow.note
        assert client.exec(["no-such-program"]).exit_code
        with pytest.raises(errors.Refused, match="64 MB"):
            client.exec("cat", stdin=bytes(50 * 2**20))


def test_a_terminal_outlives_its_client_and_the_host(place):
    with client_of(place) as client:
        opened = client.open_terminal(["python", "-q"])
        opened.wait_for(">>> ")
        opened.send("kept = 6 * 7\n")
        opened.wait_for(">>> ")
    place.kill_host()
    with client_of(place) as client:
        terminal = client.terminal(opened.id)
        terminal.send("kept", keys="Enter")
        assert "kept = 6 * 7" in terminal.wait_for("^42$").text
        with pytest.raises(errors.TimedOut, match="42"):
            terminal.wait_for("never", timeout_s=0.05)
        assert terminal.resize(50, 10).columns == terminal.read().columns == 50
        assert opened.id in [each.id for each in client.terminals() if each.running]
        terminal.send("raise SystemExit(5)\n")
        with pytest.raises(errors.Conflict, match="ended"):
            terminal.wait_for("never")
        assert terminal.kill().exit.code == 5


def test_the_api_is_loaded_only_on_request():
    script = (
        "import sys, outlast.cli.main, outlast.cli.run, outlast.client.connection\n"
        "print(*sys.modules); outlast.Client; print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
    command, program = (set(line.split()) for line in printed.splitlines())
    assert not command & {"outlast.client.api", "msgspec"}
    assert "msgspec" in program and not program & {"asyncio", "sqlite3", "pygit2", "pydantic"}
    names = [name for names in outlast.client._NAMES.values() for name in names]
    assert [getattr(outlast.client, name).__name__ for name in names] == names
