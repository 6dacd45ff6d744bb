import json
import os
import random
import time
from pathlib import Path

import psutil
import pytest
from support.machine import is_alive, wait_for

from outlast.journal.upkeep import verify_home
from outlast.testing import Usage, call, reply

PI = Path(os.environ.get("OUTLAST_TEST_NODE_MODULES", "absent"), ".bin", "pi")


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


def test_an_external_agent_gets_its_own_secrets_survives_a_kill_and_is_reclaimed(machine):
    machine.write(
        "agent.py",
        "import os, sys, time\n"
        "task = sys.stdin.read()\n"
        "open(task + '.count', 'a').write('x')\n"
        "while not os.path.exists(task + '.go'): time.sleep(0.01)\n"
        "print(task, 'saw', sorted(name for name in os.environ if name.endswith('_KEY')))\n",
    )
    machine.configure(
        '[sandbox]\nmode = "off"\n'
        '[agents.mine]\ncommand = ["python", "agent.py"]\nsecrets = ["MINE_API_KEY"]\n'
    )
    machine.env["MINE_API_KEY"] = "mine-0123456789"
    model = machine.model([call("delegate", task=task, agent="mine") for task in ("one", "two")])
    client = machine.spawn("run", "--name", "lead", "lead")
    wait_for(lambda: machine.read("one.count"))
    machine.kill_host()
    machine.outlast("host", "refresh")
    machine.write("one.go", "")
    wait_for(lambda: machine.read("two.count"))
    assert model.requests[-1].results == ["one saw ['MINE_API_KEY']\n[Exit code 0]"]
    keeper = psutil.Process(machine.call("host.status")["keeper_pid"])
    agents = [each for each in keeper.children(recursive=True) if "agent.py" in each.cmdline()]
    machine.call("turn.interrupt", session="lead")
    assert client.wait() == 130
    assert agents and not any(map(is_alive, agents)) and machine.read("one.count") == "x"


@pytest.mark.skipif(not PI.exists(), reason="pi is not in OUTLAST_TEST_NODE_MODULES")
def test_the_real_pi_works_as_a_delegate_in_the_sandbox(machine):
    def script(request):
        if "delegate" in request.tools:
            return "Done." if request.step else call("delegate", task="make a file", agent="pi")
        return "pi made it" if request.step else call("bash", command="echo hi > from-pi")

    model = machine.model(script)
    port = model.base_url.split(":")[2].split("/")[0]
    settings = machine.project / "pi-settings"
    provider = {"baseUrl": f"http://localhost:{port}/v1", "api": "openai-completions"}
    provider |= {"apiKey": "OPENAI_API_KEY", "models": [{"id": "scripted"}]}
    machine.write("pi-settings/models.json", json.dumps({"providers": {"mock": provider}}))
    command = [str(PI), "--print", "--no-session", "--provider", "mock", "--model", "scripted"]
    machine.configure(
        f"[agents.pi]\ncommand = {json.dumps(command)}\nsecrets = ['OPENAI_API_KEY']\n"
        f"domains = ['localhost:{port}']\nenv = {{ PI_CODING_AGENT_DIR = '{settings}' }}\n"
    )
    machine.outlast("run", "--name", "lead", "lead")
    assert model.requests[-1].results == ["pi made it\n[Exit code 0]"]
    assert "+hi" in machine.outlast("diff", "lead").stdout
