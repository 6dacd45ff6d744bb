"""Clients that nobody here wrote, each through a kill of the host in the middle of a call."""

import json
import subprocess
import sys

import pytest
from bridges.rig import NODE_MODULES, kill_host_during, session_in
from support.machine import wait_for

from outlast.testing import call, encode_stream, raw

pytestmark = pytest.mark.skipif(
    not NODE_MODULES.exists() or sys.platform == "win32",
    reason="needs the packages of .ci/package.json in $OUTLAST_TEST_NODE_MODULES, and POSIX",
)

CODEX_SETTINGS = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{base_url}"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""
# What docs/integrations.md advises, and patience for a busy machine.
SERVER_SETTINGS = """
env_vars = ["OUTLAST_HOME", "VIRTUAL_ENV"]
tool_timeout_sec = 900
required = true
default_tools_approval_mode = "approve"
startup_timeout_sec = 60
"""


def run(place, program, *args, killing=False):
    argv = [NODE_MODULES / ".bin" / program, *args]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    client = subprocess.Popen(argv, cwd=place.project, env=place.env, encoding="utf-8", **pipes)
    try:
        if killing:
            wait_for(lambda: place.read("effect.count") or client.poll() is not None)
            if client.poll() is None:
                kill_host_during(place)
        stdout, stderr = client.communicate(timeout=100)
    finally:
        client.kill()
    assert client.returncode == 0, stdout + stderr
    return stdout


def test_the_mcp_inspector(place):
    def inspect(*args, **options):
        home = f"OUTLAST_HOME={place.home.path}"
        server = ("--cli", "outlast", "mcp", "-e", home, "--format", "json")
        return json.loads(run(place, "mcp-inspector", *server, *args, **options))["result"]

    assert len(inspect("--method", "tools/list", "--strict")["tools"]) == 10
    arguments = json.dumps({"command": place.gated_command()})
    calling = ("--method", "tools/call", "--tool-name", "shell", "--tool-args-json", arguments)
    result = inspect(*calling, killing=True)
    assert result["content"] == [{"type": "text", "text": "began effect\nfinished effect"}]
    assert place.read("effect.count") == "x"
    assert session_in(place, "inspector")["role"] == "guest"


def for_codex(tool, **arguments):
    """Codex offers an MCP server's tools in a namespace, which a call must name."""
    plain, named = b'"type":"function_call"', b'"type":"function_call","namespace":"mcp__outlast"'
    chunks = encode_stream("responses", call(tool, **arguments))
    return raw(*(chunk.replace(plain, named) for chunk in chunks))


def test_codex(place):
    place.git("init")
    place.write("a.txt", "alpha\n")
    script = [
        for_codex("read", path="a.txt"),
        for_codex("edit", path="a.txt", old="alpha", new="beta"),
        for_codex("shell", command=place.gated_command()),
        "Done.",
    ]
    model = place.model(script, wire="responses")
    settings = place.user / ".codex/config.toml"
    settings.parent.mkdir()
    settings.write_text(CODEX_SETTINGS.format(base_url=model.base_url), encoding="utf-8")
    run(place, "codex", "mcp", "add", "outlast", "--", "outlast", "mcp")
    with settings.open("a", encoding="utf-8") as file:
        file.write(SERVER_SETTINGS)
    assert run(place, "codex", "exec", "Change a.txt", killing=True).strip() == "Done."
    read, _, ran = model.requests[-1].results
    assert "alpha" in read and "finished effect" in ran
    assert (place.read("a.txt"), place.read("effect.count")) == ("beta\n", "x")
    place.outlast("undo", "codex", "a.txt")
    assert place.read("a.txt") == "alpha\n"


def test_acpx(place):
    place.write("a.txt", "alpha\n")
    edit = call("edit", path="a.txt", old="alpha", new="beta")
    gated = call("shell", command=place.gated_command(), grant="files.test")
    model = place.model([edit, gated, "Done."])
    options = ("--agent", "outlast acp", "--approve-all", "--format", "json")
    printed = run(place, "acpx", *options, "exec", "Change a.txt", killing=True)
    messages = [json.loads(line) for line in printed.splitlines()]
    assert not [message for message in messages if "error" in message]
    assert {"stopReason": "end_turn"} in [message.get("result") for message in messages]
    assert "session/request_permission" in printed and '"newText":"beta\\n"' in printed
    assert "finished effect" in model.requests[-1].results[-1]
    assert (place.read("a.txt"), place.read("effect.count")) == ("beta\n", "x")


def test_a_job_outlives_a_client_that_ends_its_agents_whole_tree(machine):
    """acpx does, and here it is the first to need a host."""
    job = call("shell", command=machine.gated_command(), background=True)
    machine.model([job, "Started.", "It ended."])
    assert "Started." in run(machine, "acpx", "--agent", "outlast acp", "exec", "Start it")
    (session,) = machine.call("sessions.list")
    machine.write("effect.go", "")
    (ended,) = wait_for(lambda: machine.events(session["id"], "ended"))
    assert ended["exit_code"] == 0 and "Leaving" not in machine.logs()
