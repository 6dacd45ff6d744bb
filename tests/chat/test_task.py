"""Whole tasks in tmux, with the host killed under them."""

import psutil
from support.machine import kill, wait_for

from outlast.testing import attempts, call, stall

APPROVALS = '[sandbox]\nbackend = "approvals"\n'


def test_a_task_with_steering_an_approval_an_undo_and_a_host_kill(machine, open_window):
    machine.configure(APPROVALS)
    machine.write("greet.py", "print('hello')\n")
    model = machine.model(
        [
            call("read", path="greet.py"),
            ["I will **change** it.", call("edit", path="greet.py", old="hello", new="goodbye")],
            call("shell", command=machine.gated_command()),
            "It says goodbye now.",
        ]
    )
    window = open_window(machine, "--name", "greeting")
    assert machine.call("sessions.list") == []

    window.say("change the greeting")
    window.read_question("Run this command?")
    window.shows("I will change it.", "1 - print('hello')", "1 + print('goodbye')", "No sandbox")
    assert machine.read("effect.count") == ""
    window.say("y")
    window.shows("began effect")  # while it still runs

    window.say("and keep it short")
    window.shows("queued: and keep it short")
    window.type("half a thought")
    machine.kill_host()
    machine.write("effect.go", "")
    window.shows("It says goodbye now.")
    window.has_draft("half a thought")
    text = window.idle()
    for once in ("I will change it.", "began effect", "and keep it short", "It says goodbye now."):
        assert text.count(once) == 1, text
    assert "queued" not in text
    assert machine.read("effect.count") == "x"
    assert [m.text for m in model.requests[-1].messages].count("and keep it short") == 1

    window.press("C-c")
    window.say("/diff greet.py")
    window.shows("greet.py  +1 -1")
    window.say("/undo")
    window.shows("would restore greet.py", "so a save of yours would be among them")
    assert "goodbye" in machine.read("greet.py")
    window.press("Down", "Enter")
    window.shows("restored greet.py")
    assert machine.read("greet.py") == "print('hello')\n"
    window.say("/redo")
    wait_for(lambda: "goodbye" in machine.read("greet.py"))

    window.press("C-d")
    window.shows("outlast -r greeting", "exit code 0")
    assert b"\x1b[?1049h" not in window.recording.read_bytes()  # the alternate screen


def test_a_reply_cut_by_a_kill_is_not_doubled_and_a_stopped_host_comes_back(machine, open_window):
    start = "First paragraph.\n\nSecond paragraph.\n\nThird"
    machine.model([attempts(stall(start), start + " paragraph."), "Back again."])
    window = open_window(machine, "chat", "write three")
    window.shows("Third")
    machine.kill_host()
    window.shows("Third paragraph.")
    text = window.idle()
    assert [text.count(word) for word in ("First", "Second", "Third")] == [1, 1, 1], text

    machine.outlast("host", "stop")
    window.shows("The host was stopped")
    assert machine.json("host", "status")["running"] is False
    window.say("are you there?")
    assert window.shows("Back again.").count("Third") == 1


def test_a_parked_call_is_resolved_in_place(machine, open_window):
    model = machine.model([call("shell", command=machine.gated_command()), "Moving on."])
    window = open_window(machine, "chat", "--sandbox", "off", "deploy")
    window.shows("began effect")
    status = machine.call("host.status")
    tree = psutil.Process(status["keeper_pid"]).children(recursive=True)
    kill(*{status["pid"], status["keeper_pid"], *(process.pid for process in tree)})

    window.read_question("Nobody can tell whether this shell call took effect.")
    window.shows("left no exit record")
    window.say("done")
    window.shows("Moving on.")
    assert "it did take effect" in model.requests[-1].results[-1]
    assert machine.read("effect.count") == "x"
