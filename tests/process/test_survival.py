"""Commands through the deaths of host, keeper and wrapper."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from process.rig import ESCAPING, Rig, linux_only, posix_only, python, wait_gone
from support.machine import is_alive, kill, wait_for

from outlast.client.keeper import KeeperConnection, keeper_status, stop_keeper
from outlast.errors import HostUnavailable, StorageError, UsageError
from outlast.process import claims
from outlast.process.build import current_build
from outlast.process.crash_loop import CrashLoop
from outlast.process.identity import identities
from outlast.process.wire import frame


def test_starting_is_idempotent_by_id(rig):
    launch = rig.gated()
    assert rig.examine(launch.id) == "unclaimed"
    runs = [rig.soon("run", launch) for _ in range(3)]
    rig.started(launch)
    assert rig.examine(launch.id) == "running"
    rig.release(launch)
    assert {run.result().code for run in runs} == {7}
    assert (rig.examine(launch.id), rig.run(launch).code, rig.runs(launch)) == ("exited", 7, 1)


def test_ids_that_differ_in_case_or_hold_separators_are_distinct(rig):
    for code, name in enumerate(["call_a", "call_A", "../é/x.claim"]):
        assert rig.run(rig.launch(python(f"raise SystemExit({code})"), id=name)).code == code
        assert name in claims.claimed_ids(rig.home)


def test_a_command_is_adopted_by_a_new_keeper(rig):
    launch, finishing = rig.gated(owner="adopted"), rig.gated()
    rig.hold_keys("session", {"KEY": "value"})
    run = rig.soon("run", finishing)
    process, _ = rig.started(launch), rig.started(finishing)
    kill(rig.keeper().pid)
    rig.release(finishing)
    assert (run.result().code, rig.runs(finishing)) == (7, 1)
    assert rig.output(finishing).endswith("finished\n")
    assert process.pid in [member.pid for member in rig.members(launch.id)]
    rig.hand_over()
    rig.new_host()
    assert rig.inherited == {"session": {"KEY": "value"}}
    kill(rig.keeper().pid)
    rig.end_owner("adopted")
    assert not is_alive(process)


@pytest.mark.parametrize("adopted", [False, True])
def test_a_killed_wrappers_command_is_ended_and_lost(rig, adopted):
    launch = rig.gated()
    process = rig.started(launch)
    kill(rig.wrapper_of(launch).pid, *([rig.keeper().pid] if adopted else []))
    assert rig.wait(launch.id) is None
    wait_gone(process)
    assert (rig.examine(launch.id), rig.run(launch), rig.runs(launch)) == ("lost", None, 1)


@linux_only
def test_a_killed_wrappers_escaping_grandchild_is_ended(rig):
    launch, other = rig.launch(python(ESCAPING)), rig.gated()
    stubborn, bystander = rig.started(launch, "stubborn"), rig.started(other)
    kill(rig.wrapper_of(launch).pid)
    rig.wait_tree(launch.id)
    assert (is_alive(stubborn), is_alive(bystander)) == (False, True)
    rig.end(other.id)


def test_a_recorded_pid_that_is_now_anothers_gets_no_signal(own_rig):
    rig, other = own_rig, own_rig.gated()
    innocent = rig.started(other)
    started = identities.started(innocent.pid)
    stale = {"reused": (started - 1, identities.boot()), "rebooted": (started, "another")}
    for name, identity in stale.items():
        claim = json.dumps([innocent.pid, *identity])
        Path(claims.path(rig.home, name, "claim")).write_text(claim, encoding="utf-8")
    kill(rig.keeper().pid)
    for name in stale:
        rig.end(name)
        assert rig.examine(name) == "lost"
    assert is_alive(innocent)


def test_an_exit_record_whose_output_a_power_cut_took_is_not_trusted(rig):
    launch = rig.launch(python("print('result')"))
    rig.run(launch)
    claim = Path(claims.path(rig.home, launch.id, "claim"))
    records = claim.read_bytes().partition(b"\n")[2]
    claim.unlink()
    claim.write_bytes(b'[1, 1, "an earlier boot"]\n' + records)
    assert rig.examine(launch.id) == "exited"
    Path(claims.path(rig.home, launch.id, "out")).write_bytes(b"")
    assert rig.examine(launch.id) == "lost"


def test_output_that_could_not_be_stored_is_counted_in_the_exit(rig):
    launch = rig.launch(python("import os; os.write(1, b'result')"))
    os.mkdir(blocker := claims.path(rig.home, launch.id, "out"))
    ending = rig.run(launch)
    os.rmdir(blocker)
    assert (ending.code, ending.unstored_bytes) == (0, 6)


def test_a_dead_hosts_late_start_runs_nothing(own_rig):
    rig, launch = own_rig, own_rig.gated()
    rig.hand_over()
    old = KeeperConnection(rig.home)
    old.ask({"op": "host", "build": current_build(), "keys": {}})
    rig.new_host()
    assert rig.examine(launch.id) == "unclaimed"
    with pytest.raises(OSError):
        old.send(frame({"op": "start", "id": launch.id, "owner": "o"}, launch.encode()))
        old.receive(30)
    old.close()
    assert rig.examine(launch.id) == "unclaimed"


@posix_only
def test_a_dead_keepers_late_order_runs_nothing_even_after_a_drop(own_rig):
    rig, launch = own_rig, own_rig.gated()
    rig.release(launch)
    rig.run(rig.launch(["true"]))
    keeper = rig.keeper()
    paused = keeper.children()
    for wrapper in paused:
        wrapper.suspend()
    run = rig.soon("run", launch)
    wait_for(lambda: keeper_status(rig.home)["commands"])
    kill(keeper.pid)
    assert run.result().code == 7
    rig.drop(launch.id)
    wait_for(lambda: rig.examine(launch.id) == "unclaimed")
    for wrapper in paused:
        wrapper.resume()
    wait_gone(*paused)
    assert rig.runs(launch) == 1


@pytest.mark.parametrize(
    ("point", "runs", "code"),
    [
        ("claim.before", 1, 7),
        ("claim.after", 0, None),
        ("exit.before", 1, None),
        ("exit.after", 1, 7),
    ],
)
def test_a_wrapper_killed_at_each_step_never_repeats_or_guesses(
    tmp_path, monkeypatch, point, runs, code
):
    (tmp_path / "armed").write_text(f"wrapper.{point} 1", encoding="utf-8")
    monkeypatch.setenv("OUTLAST_FAULTS", str(tmp_path))
    rig = Rig(tmp_path)
    try:
        rig.release(launch := rig.gated())
        ending = rig.run(launch)
        assert (tmp_path / "fired").exists()
        assert (ending and ending.code, rig.runs(launch)) == (code, runs)
    finally:
        rig.finish()


@posix_only
def test_a_wrapper_that_is_asked_to_stop_ends_its_tree(rig):
    launch = rig.gated()
    process = rig.started(launch)
    rig.wrapper_of(launch).send_signal(signal.SIGTERM)
    assert rig.wait(launch.id).ended
    assert not is_alive(process)


@posix_only
def test_nothing_runs_if_its_claim_cannot_be_written(own_rig):
    rig, launch = own_rig, own_rig.gated()
    rig.run(rig.launch(["true"]))
    os.rename(rig.home.spools, rig.home.spools + ".away")
    with pytest.raises(StorageError, match="Nothing ran"):
        rig.run(launch)
    os.rename(rig.home.spools + ".away", rig.home.spools)
    rig.release(launch)
    assert (rig.run(launch).code, rig.runs(launch)) == (7, 1)


def test_a_keeper_without_a_host_stays_only_while_something_runs(own_rig):
    rig, launch = own_rig, own_rig.gated()
    rig.started(launch)
    keeper = rig.keeper()
    rig.close(stop_keeper=False)
    assert not keeper_status(rig.home)["has_host"]
    rig.release(launch)
    wait_gone(keeper)
    rig.new_host()
    assert rig.wait(launch.id).code == 7


def test_a_client_can_stop_everything_with_no_host(own_rig):
    process, keeper = own_rig.started(own_rig.gated()), own_rig.keeper()
    own_rig.close(stop_keeper=False)
    assert stop_keeper(own_rig.home)
    assert not is_alive(process)
    wait_gone(keeper)
    assert not stop_keeper(own_rig.home)


@pytest.mark.skipif(sys.platform == "win32", reason="open files cannot be deleted")
def test_deleting_the_home_ends_the_keeper_and_its_trees(own_rig):
    process, keeper = own_rig.started(own_rig.gated()), own_rig.keeper()
    own_rig.close(stop_keeper=False)
    home = own_rig.home.path  # in which a spare wrapper may still be making its file
    wait_for(lambda: shutil.rmtree(home, ignore_errors=True) or not os.path.exists(home))
    wait_gone(process, keeper)
    assert not os.path.exists(own_rig.home.path)


def test_an_old_keeper_serves_a_new_host_until_it_is_idle(own_rig, monkeypatch):
    rig, launch = own_rig, own_rig.gated()
    rig.hold_keys("session", {"KEY": "value"})
    rig.started(launch)
    old = rig.keeper()
    rig.hand_over()
    with monkeypatch.context() as patch:
        patch.setattr("outlast.process.channel.current_build", lambda: "newer")
        rig.new_host()
    assert rig.run(rig.launch(python("pass"))).code == 0
    with pytest.raises(UsageError, match="older version"):
        rig.ask_terminal("something_new")
    assert is_alive(old)
    rig.release(launch)
    wait_gone(old)
    assert rig.wait(launch.id).code == 7
    rig.hand_over()
    rig.inherited.clear()
    rig.new_host()
    assert rig.inherited == {"session": {"KEY": "value"}}


def test_a_keeper_that_cannot_start_is_given_up_and_tried_again_later(own_rig, monkeypatch):
    rig = own_rig
    rig.close(stop_keeper=True)
    (rig.folder / "sitecustomize.py").write_text(
        f"import os; open({str(rig.folder / 'tries')!r}, 'ab', 0).write(b'x'); os._exit(1)",
        encoding="utf-8",
    )
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(rig.folder))
        patch.setattr("outlast.process.crash_loop._LONGEST_DELAY_S", 0.01)
        with pytest.raises(HostUnavailable, match=r"keeps dying.*keeper\.log"):
            rig.new_host()
    assert (rig.folder / "tries").read_bytes() == b"x" * 8
    assert rig.run(rig.launch(python("pass"))).code == 0


def test_only_a_crash_loop_backs_off():
    killed, crashing = CrashLoop(), CrashLoop()
    for _ in range(50):
        killed.died(-9)
    assert killed.delay_s == 0
    delays = []
    while not crashing.is_hopeless:
        delays.append(crashing.delay_s)
        crashing.died(1)
    assert delays == sorted(delays)
    assert delays[1] == 0 < delays[-1]
    crashing.progressed()
    assert (crashing.delay_s, crashing.is_hopeless) == (0, False)
