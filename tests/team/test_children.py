import random
import time

import pytest
from support.machine import wait_for

from outlast.journal.upkeep import verify_home
from outlast.testing import Usage, call, reply


def scripted(**scripts):
    return lambda request: [*scripts[request.task], *["Done."] * 99][request.step]


def seen_by(model, task):
    return [request for request in model.requests if request.task == task][-1]


def test_a_lead_three_delegates_and_a_peer_finish_through_random_kills(machine):
    machine.write("count.py", "import sys\nopen(sys.argv[1] + '.count', 'a').write('x')\n")

    def worker(name):
        return [
            call("write", path=f"{name}.txt", content=name),
            call("shell", command=f"python count.py {name}"),
            call("send", to="parent", text=f"news from {name}"),
            f"result of {name}",
        ]

    script = scripted(
        lead=[
            call("spawn", name="peer", task="peer"),
            [call("delegate", task=name) for name in "abc"],
            call("send", to="peer", text="are you there?", wait=True),
            "All done.",
        ],
        peer=["Ready.", call("send", to="parent", text="news from peer")],
        **{name: worker(name) for name in "abc"},
    )

    def paced(request):
        parts = script(request)
        return reply(*(parts if isinstance(parts, list) else [parts]), pace_s=0.01)

    model = machine.model(paced)
    client = machine.spawn("run", "--name", "lead", "lead")
    chance, kills = random.Random(7), 0
    while kills < 8 and client.poll() is None:
        asked = len(model.requests)
        wait_for(lambda: len(model.requests) > asked + 1 or client.poll() is not None)  # noqa: B023
        time.sleep(chance.random() * 0.05)
        machine.kill_host()
        kills += 1
    assert client.communicate()[0] == "All done.\n" and kills >= 3
    context = "\n".join(message.text for message in seen_by(model, "lead").messages)
    for name in "abc":
        assert context.count(f"result of {name}") == context.count(f"news from {name}") == 1
        assert (machine.read(f"{name}.txt"), machine.read(f"{name}.count")) == (name, "x")
        assert f"{name}.txt" in machine.outlast("diff", "lead", "--stat").stdout
    assert context.count("news from peer") == 1
    assert "└ peer" in machine.outlast("ls").stdout
    assert not model.rejections and verify_home(machine.home) == []


def test_a_delegates_cost_rolls_up_and_meets_its_parents_limit(machine):
    costly = reply(call("team", action="list"), usage=Usage(100_000, 0))
    script = scripted(lead=[call("delegate", task="child")], child=[costly] * 9)
    machine.model(script, "anthropic")
    priced = ("--model", "anthropic:claude-haiku-4-5", "--max-cost", 0.25)
    machine.outlast("run", *priced, "lead", code=3)
    lead, child = machine.json("ls")
    assert child["steps"] == 3 and lead["cost_usd"] > child["cost_usd"] == pytest.approx(
        0.3, abs=1e-3
    )
    machine.call("turn.archive", session="lead")
    assert machine.call("sessions.list") == []


def test_a_delegate_goes_on_under_the_limit_that_its_parent_is_given_later(machine):
    listing = call("team", action="list")
    lead = [call("delegate", task="child"), "Stuck.", call("send", to="child", text="go on")]
    child = [
        listing,
        listing,
        call("shell", command='python -c "import time; time.sleep(99)"', background=True),
        "the answer",
    ]
    model = machine.model(scripted(lead=[*lead, call("team", action="wait")], child=child))
    machine.outlast("run", "--name", "lead", "--max-steps", 3, "lead")
    assert "limit of 2 steps" in seen_by(model, "lead").results[0]
    machine.outlast("run", "-r", "lead", "--max-steps", 0, "again")
    wait_for(lambda: "the answer" in seen_by(model, "lead").last.text)
    assert "was still running, and was ended" in seen_by(model, "lead").last.text


def test_peers_share_their_parents_limit_on_cost(machine):
    costly = reply(call("team", action="list"), usage=Usage(100_000, 0))  # ten cents
    spawns = [call("spawn", name=name, task="peer") for name in "ab"]
    machine.model(scripted(lead=[spawns, *[costly] * 9], peer=[costly] * 9), "anthropic")
    machine.begin("lead", model="anthropic:claude-haiku-4-5", max_cost=0.75)
    steps = [machine.wait_state(name, "paused")["steps"] for name in ("lead", "a", "b")]
    assert steps == [3, 4, 2]


def test_a_delegate_in_a_worktree_is_in_its_parents_project(machine):
    machine.git("init")
    machine.git("commit", "--allow-empty", "-m", "First")
    child = [[call("team", action="list"), call("send", to="lead", text="from afar")]]
    model = machine.model(
        scripted(lead=[call("delegate", task="child", worktree=True)], child=child)
    )
    machine.begin("lead")
    machine.wait_state("lead", "idle")
    assert "lead: waiting for its delegate child" in seen_by(model, "child").results[0]
    assert "outlast merge child" in seen_by(model, "lead").results[0]
    assert "from afar" in seen_by(model, "lead").last.text


def test_a_delegate_cannot_use_or_hand_on_tools_that_it_lacks(machine):
    tries = [call("delegate", task="x", tools=["shell"]), call("shell", command="echo hi")]
    model = machine.model(
        scripted(lead=[call("delegate", task="child", tools=["read", "delegate"])], child=[tries])
    )
    machine.outlast("run", "lead")
    request = seen_by(model, "child")
    assert request.tools == ["read", "delegate"]
    assert "You have no tool 'shell'" in request.results[0]
    assert "no tool called 'shell'" in request.results[1]


def test_depth_count_and_time_are_bounded(machine):
    machine.configure('[sandbox]\nmode = "off"\n[team]\nmax_depth = 1\nmax_children = 2\n')
    lead = [[call("delegate", task=task, timeout=2) for task in ("deep", "slow", "extra")]]
    model = machine.model(
        scripted(
            lead=lead, deep=[call("delegate", task="deeper")], slow=[call("team", action="wait")]
        )
    )
    machine.outlast("run", "lead")
    _, slow, extra = seen_by(model, "lead").results
    assert "ran out of time" in slow and "max_children" in extra
    assert "Do this yourself" in seen_by(model, "deep").results[0]


def test_a_background_delegate_reports_once_and_can_be_asked_again(machine):
    lead = [call("delegate", task="child", background=True), call("team", action="wait")]
    lead += [call("send", to="child", text="and why?"), call("team", action="wait"), "Thanks."]
    model = machine.model(scripted(lead=lead, child=["first answer", "second answer"]))
    machine.outlast("run", "--name", "lead", "lead")
    wait_for(lambda: "second answer" in seen_by(model, "lead").last.text)
    context = "\n".join(message.text for message in seen_by(model, "lead").messages)
    assert context.count("first answer") == context.count("second answer") == 1


def test_a_delegates_question_and_approval_reach_whoever_waits_for_it(machine):
    machine.configure('[sandbox]\nbackend = "approvals"\n')
    child = [call("send", to="parent", text="which?", wait=True), call("shell", command="echo hi")]
    lead = [call("delegate", task="child"), call("send", to="child", text="this")]
    machine.model(scripted(lead=[*lead, call("team", action="wait")], child=child))
    assert "echo hi" in machine.outlast("run", "--name", "lead", "lead", code=3).stderr
    machine.outlast("approve", "lead")
    machine.outlast("wait", "lead")
    assert machine.events("child", "result")[-1]["text"].strip() == "hi"


def test_an_interrupt_reclaims_delegates_but_a_peer_outlives_its_parent(machine):
    machine.model(
        scripted(
            lead=[call("spawn", name="peer", task="peer"), call("delegate", task="child")],
            child=[call("shell", command=machine.gated_command())],
            peer=[call("team", action="wait")],
        )
    )
    machine.outlast("run", "--detach", "--name", "lead", "lead")
    wait_for(lambda: machine.read("effect.count"))
    machine.outlast("stop", "lead")
    assert [info["state"] for info in machine.json("ls")] == ["stopped", "waiting", "stopped"]
    assert "Interrupted" in machine.events("child", "result")[0]["text"]


def test_a_parent_stops_and_resumes_its_own_peer_only(machine):
    def team(action, name):
        return call("team", action=action, name=name)

    def script(request):
        if "copy" in [message.text for message in request.messages]:
            return call("team", action="wait")
        lead = [call("spawn", name="twin", task="copy", copy_context=True), team("kill", "twin")]
        return scripted(other=[], lead=[*lead, team("resume", "twin"), team("stop", "other")])(
            request
        )

    model = machine.model(script)
    machine.outlast("run", "--name", "other", "other")
    machine.outlast("run", "--name", "lead", "lead")
    _, stopped, resumed, refused = (e["text"] for e in machine.events("lead", "result"))
    assert "is stopped" in stopped and "goes on" in resumed and "not your child" in refused
    assert machine.wait_state("twin", "waiting") and not model.rejections


def test_an_answer_is_not_lost_to_mail_that_wakes_the_delegate_again(machine):
    def script(request):
        if request.task == "child" and not request.step:
            wait_for(lambda: machine.info("child")["queued"])
        return scripted(lead=lead, child=["the findings", "Noted."])(request)

    def mail_once_asked(request):
        if request.task == "lead" and request.step == 1:
            wait_for(lambda: "child" in [each.task for each in model.requests])
        return script(request)

    lead = [call("delegate", task="child", background=True), call("send", to="child", text="fyi")]
    model = machine.model(mail_once_asked)
    machine.begin("lead")
    (report,) = wait_for(lambda: machine.events("lead", "ended"))
    assert "the findings" in report["summary"]
