"""Slash commands, in tmux."""

from support.machine import needs_sandbox, wait_for

from outlast.testing import call


def obey(request):
    """A message such as `write a.txt` is that call."""
    verb, _, rest = request.last.text.partition(" ")
    arguments = {
        "write": ("write", {"path": rest, "content": "new\n"}),
        "background": ("shell", {"command": rest, "background": True}),
        "run": ("shell", {"command": rest}),
        "mail": ("send", {"to": "user", "text": rest}),
    }
    if request.last.role == "user" and verb in arguments:
        return call(arguments[verb][0], **arguments[verb][1])
    return f"Reply {request.step + 1} from {request.model}."


def test_settings_and_sessions(place, open_window):
    model = place.model(obey)
    window = open_window(place, "--name", "first")
    window.say("/modle")
    window.shows("Did you mean /model?")
    window.press("C-c")
    window.say("/model nonsense")
    window.shows("'nonsense' is not a model")
    window.say("/plan")
    window.say("write a.txt")
    window.shows("Reply 2 from scripted.", "plan (read-only)")
    assert place.read("a.txt") == ""
    window.press("BTab")
    window.say("/model openai-chat:other")
    window.say("/etc/hosts is a path")
    window.shows("Reply 3 from other.", "openai-chat:other · workspace-write")
    window.say("/cost")
    window.shows("3 steps", "cached")

    window.say("/fork second")
    window.say("mail look at this")
    window.shows("Mail to you\n  look at this", "Reply 5 from other.")
    assert model.requests[-1].task == "write a.txt"
    window.say("/compact")
    window.shows("Earlier messages were summarized")
    window.say("/new third")
    window.say("hello")
    window.shows("Reply 1 from other.")
    window.say("/sessions")
    window.shows("❯ second")
    window.say("fir")
    window.wait(lambda text: text.endswith("· first") and text.count("Reply 3 from other.") == 2)


@needs_sandbox
def test_leaving_plan_mode_goes_by_the_history_and_not_the_default(machine, open_window):
    machine.configure('[sandbox]\nmode = "off"\n')
    machine.model(obey)
    for name, mode in (("safe", "workspace-write"), ("loose", "off"), ("blank", "read-only")):
        machine.outlast("run", "--name", name, "--sandbox", mode, "hello")
    machine.call("session.configure", session="loose", sandbox="read-only", env=machine.env)
    machine.outlast("fork", "loose", "--name", "loose-copy")
    window = open_window(machine, "-r", "safe")
    window.say("/plan")
    window.say("/fork safe-copy")
    window.shows("Session safe-copy,")
    machine.call("session.configure", session="safe", sandbox="off", env=machine.env)
    expected = {"safe-copy": "workspace-write", "blank": "workspace-write", "loose-copy": "off"}
    for count, (name, mode) in enumerate(expected.items(), 1):
        window.say(f"/sessions {name}")
        window.say("/plan")
        window.wait(lambda text, count=count: text.count("Plan mode is off.") == count)
        assert machine.info(name)["sandbox"] == mode


def test_undo_steps_back_by_turns_and_commit_takes_the_rest(place, open_window):
    place.git("init")
    place.model(obey)
    window = open_window(place)
    for turn, name in enumerate(("a.txt", "b.txt", "c.txt"), 1):
        window.say(f"write {name}")
        window.shows(f"Reply {turn * 2} from")
    for name in ("c.txt", "b.txt"):
        window.say("/undo")
        assert window.shows(f"would delete {name}").count("would delete") == 1
        window.say("y")
        window.shows(f"deleted {name}")
    window.say("/undo")
    window.shows("would delete a.txt")
    window.press("Escape")
    window.loses("would delete")
    window.say("/commit Add a")
    window.shows("1 file changed")
    assert place.git("show", "--format=%s", "--name-only").split() == ["Add", "a", "a.txt"]


def test_jobs_detach_attach_and_quit(place, open_window):
    place.model(obey)
    window = open_window(place, "--name", "busy")
    window.say(f"background {place.gated_command('job')}")
    window.shows("1 running", "Reply 2")
    wait_for(lambda: "began job" in place.call("job.read", session="busy", id="j1"))
    window.say("/jobs j1")
    window.shows("began job")
    window.say("/jobs end j1")
    window.loses("1 running")
    window.say(f"run {place.gated_command()}")
    window.shows("began effect")
    window.say("/detach")
    window.shows("outlast attach busy", "exit code 0")
    assert place.info("busy")["state"] == "working"

    again = open_window(place, "attach", "busy")
    again.shows("Reply 2", "gated.py effect", "Esc interrupts")
    again.say("/quit")
    again.shows("Interrupted.", "exit code 0")
    assert place.info("busy")["outcome"] == "interrupted"


def test_a_long_session_resumes_with_its_recent_part_and_goes_past_its_limit(place, open_window):
    place.write("f.txt", "text\n")
    place.model(lambda request: [f"Step {request.step + 1}.", call("read", path="f.txt")])
    place.outlast("run", "--name", "long", "--max-steps", 100, "read on", code=3)
    window = open_window(place, "attach", "long")
    text = window.shows("Step 100.", "/continue N gives it N more steps")
    assert "Earlier messages are left out" in text
    assert "Step 1.\n" not in text
    window.say("/continue 2")
    window.shows("Step 102.", "limit of 102 steps")


def test_a_spawned_peer_asks_and_writes_in_its_parents_chat(place, open_window):
    def script(request):
        steps = [call("spawn", name="scout", task="look around")]
        if "look around" in request.task:
            steps = [
                call("shell", command="true", grant=str(place.user)),
                call("send", to="user", text="All clear."),
                call("send", to="parent", text="Nothing found."),
            ]
        return steps[request.step] if request.step < len(steps) else "Noted."

    place.model(script)
    window = open_window(place, "chat", "send a scout")
    window.read_question("scout: Allow access to this path?")
    window.say("no")
    window.shows("Mail to you from scout\n  All clear.", "Mail from scout\n  Nothing found.")
    assert [event["allow"] for event in place.events("scout", "decided")] == [False]
