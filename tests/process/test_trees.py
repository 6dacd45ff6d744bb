"""The contract of identities and trees, through a real keeper."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from process.rig import ESCAPING, posix_only, python, wait_gone
from support.machine import is_alive, wait_for

from outlast.process import claims, spool
from outlast.process.identity import Identity, identities, own_identity


def test_identity_is_pid_and_start_time():
    with subprocess.Popen(python("input()"), stdin=subprocess.PIPE) as child:
        identity = Identity(child.pid, identities.started(child.pid), identities.boot())
        assert identity.is_alive()
        assert own_identity().is_alive()
        for other in (identity._replace(started=1), identity._replace(boot="another")):
            assert not other.is_alive()
            other.kill()
        assert child.poll() is None
        identity.kill()
        wait_for(lambda: not identity.is_alive())  # before it is collected


def test_a_command_gets_its_arguments_folder_and_environment(rig, tmp_path):
    code = "import os, sys; print(ascii([sys.argv[1:], os.getcwd(), os.environ['WORD']]))"
    code += "; sys.exit(3)"
    words = ["a b", 'q"uote', "", "é😀"]
    env = {**os.environ, "WORD": "ü"}
    launch = rig.launch(python(code, *words), cwd=str(tmp_path.resolve()), env=env)
    ending = rig.run(launch)
    assert (ending.code, ending.signal, ending.leftovers) == (3, None, False)
    assert rig.output(launch).strip() == ascii([words, str(tmp_path.resolve()), "ü"])


@pytest.mark.parametrize("given", [None, b"", b"x" * 3_000_000], ids=["none", "empty", "large"])
def test_stdin_is_what_was_given_and_then_ends(rig, given):
    launch = rig.launch(python("import sys; print(len(sys.stdin.buffer.read()))"), stdin=given)
    rig.run(launch)
    assert rig.output(launch).strip() == str(len(given or b""))


def test_a_command_may_ignore_its_input(rig):
    assert rig.run(rig.launch(python("pass"), stdin=b"x" * 3_000_000)).code == 0


def test_streams_are_merged_in_order_or_kept_apart(rig):
    argv = python("import os; os.write(1, b'a'); os.write(2, b'b'); os.write(1, b'c')")
    merged, apart = rig.launch(argv), rig.launch(argv, split_stderr=True)
    rig.run(merged), rig.run(apart)
    assert (rig.output(merged), rig.output(apart), rig.output(apart, "err")) == ("abc", "ac", "b")


@pytest.mark.parametrize("fault", ["program", "folder", "nul"])
def test_what_cannot_start_says_why(rig, fault):
    argv = {"program": ["no-such-program"], "nul": python("a\0b")}.get(fault, python("pass"))
    folder = rig.folder / "no-such-folder" if fault == "folder" else rig.folder
    ending = rig.run(rig.launch(argv, cwd=str(folder)))
    assert ending.code is None
    assert ("nul" if fault == "nul" else f"no-such-{fault}") in ending.start_error.lower()
    assert rig.run(rig.launch(python("pass"))).code == 0


def test_leftovers_do_not_delay_the_exit_and_keep_their_pipe(rig):
    gated = rig.gated()
    spawn = f"import subprocess; subprocess.Popen({gated.argv!r}); print('done')"
    launch = rig.launch(python(spawn))
    ending = rig.run(launch)
    assert (ending.code, ending.leftovers) == (0, True)
    child = rig.process_after("began", lambda: rig.output(launch).rpartition("\n")[0])
    assert child.pid in [member.pid for member in rig.members(launch.id)]
    rig.release(gated)
    rig.wait_tree(launch.id)
    assert {"done", "finished"} <= set(rig.output(launch).split())
    assert rig.members(launch.id) == []


def test_an_escaping_grandchild_is_listed_and_ended_with_its_owner(rig):
    launch, bystander = rig.launch(python(ESCAPING), owner="a"), rig.gated(owner="b")
    stubborn, other = rig.started(launch, "stubborn"), rig.started(bystander)
    assert stubborn.pid in [member.pid for member in rig.members(launch.id)]
    rig.end_owner("a")
    assert not is_alive(stubborn)
    assert rig.wait(launch.id).ended
    assert is_alive(other)
    for ending in [rig.soon("end", bystander.id) for _ in range(2)]:
        ending.result()
    assert not is_alive(other)


@posix_only
@pytest.mark.parametrize("force", [False, True])
def test_the_ladder_asks_first_unless_forced(rig, force):
    script = "trap 'echo tidied; exit 5' TERM; echo began $$; while :; do sleep 0.05; done"
    launch = rig.launch(["sh", "-c", script])
    rig.started(launch).suspend()
    rig.end(launch.id, force=force)
    ending = rig.wait(launch.id)
    assert (ending.code, ending.signal) == ((None, signal.SIGKILL) if force else (5, None))
    assert ("tidied" in rig.output(launch)) != force


@posix_only
def test_a_command_inherits_no_descriptor_terminal_or_ignored_signal(rig):
    script = "yes | head -1; for n in 3 4 5 6 7 8 9; do (: <&$n) 2>/dev/null && echo $n; done"
    launch = rig.launch(["sh", "-c", f"{script}; (: </dev/tty) 2>/dev/null && echo tty; kill 0"])
    assert rig.run(launch).signal == signal.SIGTERM
    assert rig.output(launch) == "y\n"


def test_a_flood_is_capped_on_disk_and_in_memory(rig):
    flood = "import os\nos.write(1, b'first')\nwhile True: os.write(1, b'x' * 65536)"
    launch = rig.launch(python(flood))
    rig.start(launch)
    wait_for(lambda: spool.size(rig.home, launch.id) > 1_000_000_000)
    assert rig.run(rig.launch(python("pass"))).code == 0
    assert rig.wrapper_of(launch).memory_info().rss < 60_000_000
    rig.end(launch.id)
    output = spool.summarize(rig.home, launch.id, 1000, 100)
    assert output.text.startswith("firstxxx")
    assert output.dropped_bytes == output.total_bytes - 1000
    assert sum(path.stat().st_size for path in rig.folder.glob(f"*/*/{launch.id}.*")) < 6_000_000


def test_a_timeout_ends_the_tree(rig):
    ending = rig.run(rig.gated(timeout_s=0.2))
    assert (ending.timed_out, ending.ended, ending.leftovers) == (True, False, False)


def test_output_can_be_awaited(rig):
    launch = rig.gated()
    rig.started(launch)
    assert rig.wait_output(launch.id, 0) == "running"
    more = rig.soon("wait_output", launch.id, seen := spool.size(rig.home, launch.id))
    assert rig.examine(launch.id) == "running"
    assert not more.done()
    rig.release(launch)
    more.result()
    assert spool.size(rig.home, launch.id) > seen


def test_many_commands_leave_no_files_descriptors_or_wrappers(own_rig):
    rig, argv = own_rig, ["cmd", "/c", "exit"] if sys.platform == "win32" else ["true"]
    keeper = rig.keeper()
    launches = [rig.launch(argv) for _ in range(40)]
    assert {run.result().code for run in [rig.soon("run", each) for each in launches]} == {0}
    for launch in launches:
        rig.drop(launch.id)
    wait_for(lambda: claims.claimed_ids(rig.home) == [])
    wrappers = keeper.children()
    rig.close(stop_keeper=True)
    wait_gone(keeper, *wrappers)
    assert os.listdir(rig.home.spools) == []


def test_a_claim_that_is_open_for_a_moment_is_still_dropped(own_rig):
    rig = own_rig
    launch = rig.launch(["cmd", "/c", "exit"] if sys.platform == "win32" else ["true"])
    assert rig.soon("run", launch).result().code == 0
    with open(claims.path(rig.home, launch.id, "claim"), "rb") as held:
        threading.Timer(0.05, held.close).start()
        claims.drop(rig.home, launch.id, keep_output=False)
    assert claims.claimed_ids(rig.home) == []


def test_a_pipe_carries_whole_lines_and_outlives_its_host(own_rig):
    rig, lines, closed = own_rig, [], []
    code = "import os, sys\nfor line in sys.stdin.buffer:\n"
    code += "  os.write(2, b'e'); print(os.getpid(), len(line), flush=True)"
    launch = rig.launch(python(code))

    def exchange(line):
        pipe = rig.open_pipe(launch, lines.append, lambda: closed.append(True))
        lines.clear()
        rig._loop.call_soon_threadsafe(pipe.send, line)
        return tuple(map(int, wait_for(lambda: lines)[0].split()))

    pid, length = exchange(b"x" * 1_000_000)
    assert length == 1_000_001
    rig.hand_over()
    rig.new_host()
    assert exchange(b"y") == (pid, 2)
    assert (closed, rig.output(launch, "err")) == ([], "ee")
    server = psutil.Process(pid)
    rig.keeper().kill()
    wait_gone(server)
    wait_for(lambda: closed == [True])
    assert rig.attach_pipe(launch.id, print, print) is None
    assert exchange(b"z")[0] != pid
