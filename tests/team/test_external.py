"""Other agents' command lines as delegates."""

import json
import os
from pathlib import Path

import psutil
import pytest
from support.machine import is_alive, wait_for

from outlast.testing import call

PROGRAMS = Path(os.environ.get("OUTLAST_TEST_NODE_MODULES", "absent"), ".bin")


def needs(program):
    absent = not (PROGRAMS / program).exists()
    return pytest.mark.skipif(absent, reason=f"{program} is not in OUTLAST_TEST_NODE_MODULES")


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


@needs("pi")
def test_the_real_pi_works_as_a_delegate_in_the_sandbox(machine):
    def script(request):
        if "delegate" in request.tools:
            return "Done." if request.step else call("delegate", task="make a file", agent="pi")
        return "pi made it" if request.step else call("bash", command="echo hi > from-pi")

    model = machine.model(script)
    settings = machine.project / "pi-settings"
    provider = {"baseUrl": f"http://localhost:{model.port}/v1", "api": "openai-completions"}
    provider |= {"apiKey": "$OPENAI_API_KEY", "models": [{"id": "scripted"}]}
    machine.write("pi-settings/models.json", json.dumps({"providers": {"mock": provider}}))
    command = [
        str(PROGRAMS / "pi"),
        "--print",
        "--no-session",
        "--provider",
        "mock",
        "--model",
        "scripted",
    ]
    machine.configure(
        f"[agents.pi]\ncommand = {json.dumps(command)}\nsecrets = ['OPENAI_API_KEY']\n"
        f"domains = ['localhost:{model.port}']\nenv = {{ PI_CODING_AGENT_DIR = '{settings}' }}\n"
    )
    machine.outlast("run", "--name", "lead", "lead")
    assert model.requests[-1].results == ["pi made it\n[Exit code 0]"]
    assert "+hi" in machine.outlast("diff", "lead").stdout


@needs("codex")
def test_the_codex_preset_asks_for_nothing_and_gives_only_its_answer(machine):
    def script(request):
        if "delegate" in request.tools:
            set_up = call("shell", command='cp codex.toml "$TMPDIR/config.toml"')
            return [set_up, call("delegate", task="make a file", agent="codex"), "Done."][
                request.step
            ]
        return "codex made it" if request.step else call("exec_command", cmd="echo hi > from-codex")

    model = machine.model(script)
    machine.env["PATH"] += os.pathsep + str(PROGRAMS)
    machine.env["CODEX_API_KEY"] = model.key
    machine.write(
        "codex.toml",
        'model = "gpt-5.5"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
        f'base_url = "http://localhost:{model.port}/v1"\nenv_key = "CODEX_API_KEY"\n',
    )
    machine.configure(
        f"[agents.codex]\ndescription = 'A second opinion'\ndomains = ['localhost:{model.port}']\n"
    )
    machine.outlast("run", "--name", "lead", "lead")
    assert "- codex: A second opinion" in model.requests[0].system
    assert model.requests[-1].results[1] == "codex made it\n[Exit code 0]"
    assert machine.read("from-codex") == "hi\n" and not machine.events("lead", "asked")


def test_external_agents_are_counted_and_a_failure_shows_its_errors(machine):
    machine.write("agent.py", "raise SystemExit('not logged in')")
    machine.configure(
        '[sandbox]\nmode = "off"\n[team]\nmax_children = 1\n'
        '[agents.mine]\ncommand = ["python", "agent.py"]\n'
    )
    model = machine.model([[call("delegate", task=task, agent="mine") for task in "ab"], "Done."])
    machine.begin("lead")
    refused, failed = sorted(model.wait_for_requests(2).results)
    assert failed == "not logged in\n[Exit code 1]" and "max_children" in refused
