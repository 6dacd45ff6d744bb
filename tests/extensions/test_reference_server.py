"""Servers that nobody here wrote: the protocol's reference server, and one on the official SDK."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.machine import needs_sandbox, wait_for

from outlast.testing import call

NODE_MODULES = Path(os.environ.get("OUTLAST_TEST_NODE_MODULES", "missing"))
EVERYTHING = NODE_MODULES.resolve() / "@modelcontextprotocol/server-everything/dist/index.js"
SDK_SERVER = """
import sys
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sample")

@server.tool()
def whoami(context: Context) -> str:
    "The caller's header."
    return context.request_context.request.headers["x-team"]

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""
# The reference server has no option for the address, and would listen on all of them.
ON_LOOPBACK = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", ...rest);
};
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def serve():
    processes = []

    def start(argv, port):
        quiet = subprocess.DEVNULL
        env = os.environ | {"PORT": str(port)}
        processes.append(subprocess.Popen(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet))

        def is_listening():
            assert processes[-1].poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_listening)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.skipif(
    not (EVERYTHING.exists() and shutil.which("node")),
    reason="needs node, and @modelcontextprotocol/server-everything in OUTLAST_TEST_NODE_MODULES",
)
def test_the_reference_server_over_each_transport(machine, serve):
    node = ["node", "--require", str(machine.write("loopback.cjs", ON_LOOPBACK)), str(EVERYTHING)]
    first = serve([*node, "streamableHttp"], http := free_port())
    serve([*node, "sse"], sse := free_port())
    servers = {
        "stdio": {"command": "node", "args": [str(EVERYTHING)]},
        "http": {"type": "http", "url": f"http://127.0.0.1:{http}/mcp"},
        "sse": {"type": "sse", "url": f"http://127.0.0.1:{sse}/sse"},
    }
    machine.write(".mcp.json", json.dumps({"mcpServers": servers}))
    # The sandbox has a /tmp of its own, and the modules may lie in the real one.
    machine.outlast("config", "set", "mcp.stdio.writable", str(NODE_MODULES.resolve()))
    machine.outlast("trust", "--yes")
    steps = []
    for name in servers:
        steps += [
            call(f"mcp__{name}__echo", message="héllo"),
            call(f"mcp__{name}__get-sum", a=2, b="x"),
            call(f"mcp__{name}__get-tiny-image"),
            call(f"mcp__{name}__get-resource-reference"),
        ]
    model = machine.model([*steps, "done", steps[4], "done"], wire="anthropic")
    done = machine.outlast("run", "go")
    results = model.requests[-1].results
    assert results[0::4] == ["Echo: héllo"] * 3, done.stderr
    assert all("number" in result for result in results[1::4])
    assert [image.media_type for image in model.requests[-1].images] == ["image/png"] * 3
    assert all("Resource 1" in result for result in results[3::4])

    first.kill()
    first.wait()
    serve([*node, "streamableHttp"], http)
    machine.outlast("run", "-c", "again, now that the server has forgotten us")
    assert model.requests[-1].results[-1] == "Echo: héllo"


@needs_sandbox
def test_a_remote_server_gets_its_headers_and_a_read_only_session_cannot_use_it(machine, serve):
    serve([sys.executable, "-c", SDK_SERVER, str(port := free_port())], port)
    entry = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Team": "${TEAM:-none}"}}
    machine.write(".mcp.json", json.dumps({"servers": {"s": entry}}))
    machine.outlast("trust", "--yes")
    model = machine.model([call("mcp__s__whoami"), "done"] * 2)
    machine.outlast("run", "go", env={"TEAM": "blue"})
    machine.outlast("run", "-c", "again", "--sandbox", "read-only")
    allowed, refused = model.requests[-1].results
    assert allowed == "blue"
    assert "read-only" in refused
