"""What a child may do and hold, as its parent and the user change their minds."""

from support.machine import needs_sandbox, wait_for

from outlast.testing import call


def by_last_words(**replies):
    """The reply to the latest message that is one of these words, once; otherwise "Done."."""
    return lambda request: replies.get(request.last.text, "Done.")


def tell(machine, session, text, **choices):
    """Continue the session with the machine's environment, and return its last result."""
    params = {"workspace": str(machine.project), "env": machine.env} | choices
    machine.call("session.start", session=session, task=text, **params)
    machine.wait_state(session, "idle")
    return machine.events(session, "result")[-1]["text"]


@needs_sandbox
def test_a_delegate_asked_again_has_its_parents_present_rights_and_answers_once(machine):
    def script(request):
        if request.task == "child":
            steps = ["first answer", call("write", path="new", content="x"), "second answer"]
            return steps[request.step]
        again = call("send", to="child", text="once more", wait=True)
        return by_last_words(lead=call("delegate", task="child"), again=again)(request)

    model = machine.model(script)
    machine.begin("lead")
    machine.wait_state("lead", "idle")
    machine.outlast("host", "stop")  # the child's key goes with it
    machine.outlast("run", "-c", "--sandbox", "read-only", "again")
    wait_for(lambda: not (info := machine.info("lead"))["running"] and info["state"] == "idle")
    assert not machine.read("new")
    assert "".join(each.text for each in model.requests[-1].messages).count("second answer") == 1


def test_a_parent_cannot_undo_the_users_hold(machine):
    children = [
        call("spawn", name="peer", task="rest"),
        call("delegate", task="rest", background=True),
    ]
    script = by_last_words(
        lead=children,
        rest=call("team", action="wait"),
        mail=call("send", to="rest", text="go on"),
        revive=[call("team", action=action, name="peer") for action in ("stop", "resume")],
    )
    machine.model(script)
    machine.begin("lead")
    machine.wait_state("lead", "idle")
    machine.call("turn.suspend", session="peer")
    machine.call("turn.stop", session="rest")
    wait_for(lambda: not machine.info("lead")["running"])
    assert "rest is stopped" in tell(machine, "lead", "mail")
    assert "Only the user" in tell(machine, "lead", "revive")


def test_a_delegate_on_another_model_takes_the_key_to_no_other_address(machine):
    model = machine.model(by_last_words(go=call("delegate", task="x", model="openai-chat:other")))
    machine.begin("lead")
    machine.wait_state("lead", "idle")
    elsewhere = machine.model(["Elsewhere."], key=None)
    machine.configure(f'[providers.openai-chat]\nbase_url = "{elsewhere.base_url}"\n')
    bare = {name: value for name, value in machine.env.items() if "OPENAI" not in name}
    tell(machine, "lead", "go", env=bare, sandbox="off")
    machine.call("session.configure", session="lead", env={}, keep_env=True, model="openai-chat:x")
    tell(machine, "lead", "more", env={}, keep_env=True)
    assert not elsewhere.requests and {"other", "x"} < {each.model for each in model.requests}


def test_a_delegate_that_lacks_its_key_says_so_on_its_parent(machine):
    machine.model(
        by_last_words(
            lead=call("delegate", task="child"),
            child=call("shell", command=machine.gated_command()),
        )
    )
    machine.begin("lead")
    wait_for(lambda: machine.read("effect.count"))
    machine.kill_host(and_keeper=True)
    machine.write("effect.go", "")
    keyless = machine.outlast("wait", "lead", "--timeout", 30, env={"OPENAI_API_KEY": None}, code=3)
    assert "set OPENAI_API_KEY" in keyless.stderr
    assert machine.outlast("wait", "lead").stdout == "Done.\n"


def test_an_agents_secret_reaches_no_command_whatever_it_is_called(machine):
    machine.configure('[sandbox]\nmode = "off"\n[agents.mine]\nsecrets = ["MINE"]\n')
    machine.env["MINE"] = "mine-0123456789"
    machine.write("look.py", "import os\nprint('MINE' in os.environ)")
    model = machine.model([call("shell", command="python look.py"), "Done."])
    machine.begin("lead")
    assert model.wait_for_requests(2).results == ["False"]
