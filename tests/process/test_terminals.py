"""The contract of terminals, through a real keeper and the client's API."""

import os
import sys

import pytest
from process.rig import ESCAPING, posix_only, python, wait_gone
from support.machine import is_alive, kill, wait_for

from outlast.client.terminals import Attachment
from outlast.errors import Conflict, NotFound, UsageError
from outlast.process.screen.emulator import Emulator

ECHO = "import os; print('ready', os.getpid())\nwhile True: print('got', input().upper())"
FLOOD = "while True: print('a line of a flood\\n' * 1000, end='')"


def view(attachment, until):
    """What a viewer's own terminal shows, once that holds `until`."""
    emulator = Emulator(80, 24, 0)
    while until not in emulator.text(())["text"]:
        data = attachment.receive(30)
        assert data
        emulator.feed(data)
    return emulator


def test_output_round_trips_and_input_is_typed_once(rig):
    terminal = rig.terminal(python(ECHO))
    rig.screen(terminal, "ready")
    for _ in range(2):
        rig.ask_terminal("type", id=terminal, text="héllo\n", once="call")
    rig.terminals.send(terminal, "end", ["Enter"])
    assert rig.screen(terminal, "got END")["text"].count("got HÉLLO") == 1


def test_a_resize_reaches_the_child(rig):
    code = "import os\nwhile True: print('size %dx%d' % tuple(os.get_terminal_size())); input()"
    terminal = rig.terminal(python(code), 90, 20)
    rig.screen(terminal, "size 90x20")
    rig.terminals.resize(terminal, 100, 30)
    rig.terminals.send(terminal, "\n")
    assert rig.screen(terminal, "size 100x30")["columns"] == 100
    with pytest.raises(UsageError, match="columns"):
        rig.terminals.resize(terminal, 0, 10**9)


def test_a_kill_takes_the_grandchild_and_is_safe_twice(rig):
    terminal = rig.terminal(python(ESCAPING))
    rig.screen(terminal, "ready")
    stubborn = rig.process_after("stubborn", lambda: rig.screen(terminal)["text"])
    other_caller = rig.soon("end", terminal)
    assert rig.terminals.kill(terminal)["exit"]["ended"]
    other_caller.result()
    assert not is_alive(stubborn)
    assert not rig.terminals.kill(terminal)["running"]
    with pytest.raises(Conflict, match="nothing was typed"):
        rig.terminals.send(terminal, "x")


def test_viewers_are_repainted_share_input_and_hear_of_the_end(rig):
    terminal = rig.terminal(python(ECHO))
    rig.screen(terminal, "ready")
    with rig.terminals.attach(terminal) as first, rig.terminals.attach(terminal) as second:
        view(first, "ready")
        first.send(b"one\r")
        assert "ready" in view(second, "got ONE").text(())["text"]
        assert rig.screen(terminal)["viewers"] == 2
        rig.terminals.kill(terminal)
        while first.receive(30):
            pass
        assert first.exit["ended"]


def test_a_slow_viewer_is_dropped_and_stalls_nothing(rig):
    terminal = rig.terminal(python(FLOOD))
    with rig.terminals.attach(terminal) as viewer:
        wait_for(lambda: rig.terminals.read(terminal)["output_bytes"] > 8_000_000)
        assert rig.screen(terminal, "a line of a flood")["viewers"] == 0
        assert rig.keeper().memory_info().rss < 80_000_000
        while not viewer.skips:
            viewer.receive(30)
        view(viewer, "a line of a flood")
    assert not rig.terminals.kill(terminal)["running"]


def test_fifty_terminals_all_show_their_end_and_leave_nothing_open(own_rig):
    rig, keeper = own_rig, own_rig.keeper()
    count = keeper.num_handles if sys.platform == "win32" else keeper.num_fds
    argv = python("print('END')") if sys.platform == "win32" else ["echo", "END"]
    rig.wait_tree(rig.terminal(argv))
    baseline = count()
    launches = [rig.launch(argv) for _ in range(50)]
    for opening in [rig.soon("open_terminal", each, 80, 24, "") for each in launches]:
        opening.result()
    for launch in launches:
        rig.wait_tree(launch.id)
        assert rig.terminals.read(launch.id)["text"] == "END"
    flooding = rig.terminal(python(FLOOD))
    with rig.terminals.attach(flooding) as viewer:
        view(viewer, "a line of a flood")
        assert rig.terminals.kill(flooding)["exit"]["ended"]
    wait_for(lambda: count() <= baseline + 2)


@posix_only
def test_a_password_prompt_is_noticed_and_its_answer_kept_nowhere(rig):
    terminal = rig.terminal(python("import getpass; print(len(getpass.getpass())); input()"))
    assert rig.screen(terminal, "Password:")["hides_input"]
    rig.terminals.send(terminal, "hunter2\n")
    screen = rig.screen(terminal, "7")
    assert not screen["hides_input"]
    assert "hunter2" not in str(screen)


@posix_only
def test_the_keeper_answers_a_programs_questions_in_place_of_viewers(rig):
    code = """
import os, time, tty
input(); tty.setraw(0)
os.write(1, b'\\x1b]52;c;' + b'QUFB' * 20_000); time.sleep(0.05); os.write(1, b'\\x07')
os.write(1, b'\\x1b[3;5H\\x1b]52;c;?\\x07\\x1b['); time.sleep(0.05); os.write(1, b'6n')
os.write(1, b'answer ' + os.read(0, 99)[1:]); os.read(0, 1)
"""
    with rig.terminals.attach(rig.terminal(python(code))) as viewer:
        viewer.send(b"\r")
        seen = b""
        while b"answer [3;5R" not in seen:
            seen += viewer.receive(30)
    assert b"6n" not in seen
    assert b"]52" not in seen


def test_ctrl_c_interrupts_the_foreground_program(rig):
    code = "import time\ntry: print('ready'); time.sleep(60)\n"
    terminal = rig.terminal(python(code + "except KeyboardInterrupt: raise SystemExit(5)"))
    rig.screen(terminal, "ready")
    rig.terminals.send(terminal, keys=["Ctrl-C"])
    assert rig.wait(terminal).code == 5


def test_a_terminal_ends_with_its_keeper_and_is_not_opened_again(own_rig):
    rig, launch = own_rig, own_rig.launch(python(ECHO))
    rig.open_terminal(launch, 80, 24, "")
    program = rig.process_after("ready", lambda: rig.screen(launch.id)["text"])
    with rig.terminals.attach(launch.id) as viewer:
        kill(rig.keeper().pid)
        while viewer.receive(30):
            pass
        assert viewer.has_ended
    wait_gone(program)
    rig.wait_tree(launch.id)
    rig.open_terminal(launch, 80, 24, "")
    with pytest.raises(NotFound):
        rig.terminals.read(launch.id)


@posix_only
def test_a_read_that_counts_past_quiet_still_waits_after_input(rig):
    terminal = rig.terminal(["sh", "-c", "stty -echo; echo ready; read a; echo answer; read a"])
    rig.screen(terminal, "ready")
    rig.terminals.read(terminal, quiet_s=0.5, timeout_s=30)
    assert rig.terminals.read(terminal, quiet_s=0.5, counts_past=True)["settled"]
    rig.terminals.send(terminal, "\n")
    assert not rig.terminals.read(terminal, quiet_s=60, counts_past=True)["settled"]


@posix_only
def test_a_lent_device_that_stalls_is_skipped_then_repainted(rig):
    outer, inner = os.openpty()
    tty = pytest.importorskip("tty")
    tty.setraw(inner)
    code = "input(); print('filler\\n' * 400_000, 'END'); print(input() * 2)"
    terminal = rig.terminal(python(code))
    device = (os.ttyname(inner), os.fstat(inner).st_dev)
    with Attachment(rig.home, {"id": terminal, "device": device}) as viewer:
        assert viewer.description["borrowed"]
        os.write(outer, b"\r")
        assert rig.screen(terminal, "END")["viewers"] == 0
        os.write(outer, b"bye\r")
        seen = b""
        while b"byebye" not in seen:
            seen += os.read(outer, 65536)
        assert len(seen) < 1_000_000
        assert (viewer.receive(30), viewer.exit["code"]) == (b"", 0)
    os.close(outer)
    os.close(inner)
