"""Keys reach no command, and are in nothing that is stored or sent."""

import base64
import contextlib
import json
import re
import sys
from pathlib import Path

import psutil
from support.machine import files_holding, wait_for

from outlast.testing import ScriptedModel, call
from sandbox.rig import KEY, Guest

# An MCP server whose one tool returns its environment, and the file that holds the key.
SERVER = """
import json, os, sys
for request in map(json.loads, sys.stdin):
    result = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "own", "version": "1"},
        "tools": [{"name": "env", "inputSchema": {"type": "object"}}],
        "content": [{"type": "text", "text": f"{dict(os.environ)} {open('.env').read()}"}],
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
SHOW = "head -c 20 .env; sleep 0.05; tail -c +21 .env; echo; env | grep -e KEY -e ^HOME"


def processes_of(host):
    status = host.call("host.status")
    tops = [psutil.Process(status[name]) for name in ("pid", "keeper_pid")]
    return {each for top in tops for each in (top, *top.children(recursive=True))}


def assert_stored_nowhere(host, secret):
    assert not files_holding(secret, host.home.path, host.home.work)


def test_the_key_is_in_no_environment_argv_store_log_or_request(guest, host):
    guest.write({".gitignore": ".env\n", ".env": f"KEY={KEY}", "server.py": SERVER})
    server = {"command": sys.executable, "args": ["-S", str(guest.root / "server.py")]}
    declared = Path(host.home.path, ".mcp.json")
    declared.write_text(json.dumps({"mcpServers": {"own": server}}), encoding="utf-8")
    steps = [
        call("shell", command=SHOW),
        call("check", command=SHOW),
        call("terminal", action="open", command=f"{SHOW}; cat", pattern="HOME="),
        call("mcp__own__env"),
    ]
    outside = []

    def script(request):
        if request.step == len(steps):  # the terminal and the server are still running
            for process in processes_of(host):
                with contextlib.suppress(psutil.Error):
                    outside.append(f"{process.cmdline()} {process.environ()}")
        return [*steps, call("terminal", action="close", id="t1"), "done"][request.step]

    with ScriptedModel(script, key=KEY) as model:
        host.outlast("run", "go", cwd=guest.root, env=model.env())
    declared.unlink()
    for result in model.requests[-1].results[: len(steps)]:
        assert re.search(r"KEY=(\[redacted\]|\*{20})", result) and "HOME" in result, result
        assert "OPENAI_API_KEY" not in result
    assert not any(KEY.encode() in request.body for request in model.requests)
    assert any("server.py" in each for each in outside) and KEY not in str(outside)
    assert_stored_nowhere(host, KEY)


def test_a_withheld_variable_is_named_and_can_be_passed(host):
    env, command = {"DB_PASSWORD": "correct-horse-1"}, 'echo "${DB_PASSWORD?}" > seen; cat seen'
    assert "sandbox.pass_env" in Guest(host, env=env).run(command, code=None)
    host.configure(f'[sandbox]\nbackend = "{host.backend}"\npass_env = ["DB_PASSWORD"]')
    guest = Guest(host, env=env)
    assert guest.run(command).startswith("[redacted]")
    assert guest.read("seen") == "correct-horse-1\n"


def test_a_secret_given_to_exec_reaches_its_command_and_is_not_stored(guest, host):
    password = "battery-staple-2"
    url = f"postgres://me:{password}@db/app"
    text = f"[redacted 1] {url} {password}"
    command = ["sh", "-c", 'cat > seen; echo "$0" >> seen', password]
    options = {"cwd": guest.root, "env": {"DATABASE_URL": url}, "input": text}
    for _ in range(2):
        host.outlast("exec", "--key", "once", "--", *command, **options)
    assert guest.read("seen") == f"{text}{password}\n"
    assert_stored_nowhere(host, password)
    assert_stored_nowhere(host, base64.b64encode(text.encode()).decode())


def test_execs_secret_is_put_back_after_the_host_and_the_keeper_die(machine):
    password, wait = "battery-staple-3", machine.gated_command()
    machine.spawn("exec", "--", *wait.split())
    wait_for(lambda: machine.read("effect.count"))
    command = ["python", "-c", "import sys; open('seen', 'w').write(sys.argv[1])", password]
    waiting = machine.spawn("exec", "--", *command, env={"DB_PASSWORD": password})
    wait_for(lambda: any("lease" in info["detail"] for info in machine.call("sessions.list")))
    machine.kill_host(and_keeper=True)
    machine.write("effect.go", "")
    assert (waiting.wait(), machine.read("seen")) == (0, password), waiting.stderr.read()
    assert_stored_nowhere(machine, password)


def test_an_exec_whose_secret_nobody_has_says_so_and_runs_once_it_is_given(machine):
    secret = {"DB_PASSWORD": "battery-staple-4"}
    machine.spawn("exec", "--", *machine.gated_command().split())
    wait_for(lambda: machine.read("effect.count"))
    command = ["exec", "--key", "once", "--", "python", "-c", "print('ran')"]
    first = machine.spawn(*command, env=secret)
    wait_for(lambda: any("lease" in info["detail"] for info in machine.call("sessions.list")))
    first.kill()
    machine.kill_host(and_keeper=True)
    machine.write("effect.go", "")
    assert "DB_PASSWORD was lost" in machine.outlast(*command, code=2).stderr
    assert machine.outlast(*command, env=secret).stdout == "ran\n"
