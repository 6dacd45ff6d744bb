"""A small MCP server on stdio that starts quickly, and misbehaves on request."""

import json
import os
import sys
import time
from pathlib import Path

STATELESS = "--stateless" in sys.argv
tools = ["effect", "environment", "pid", "write", "crash", "grow", "flood"]


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def count(name):
    with open(f"{name}.count", "a", encoding="utf-8") as file:
        file.write("x")


def run(name, arguments):
    if name == "effect":
        count("effect")
        while not os.path.exists("effect.go"):
            time.sleep(0.01)
    elif name == "environment":
        return "\n".join(f"{key}={value}" for key, value in os.environ.items())
    elif name == "pid":
        return f"{os.getpid()} {BORN}"
    elif name == "write":
        try:
            Path(arguments["path"]).write_bytes(b"from the server\n")
        except OSError as error:
            return f"denied: {error}"
    elif name == "crash":
        sys.exit("out of cheese")
    elif name == "grow":
        tools.append("grown")
        send({"method": "notifications/tools/list_changed"})
    elif name == "flood":
        return "A" + "x" * 3_000_000 + "Z"
    return f"{name} done"


def answer(method, params):
    if STATELESS and "io.modelcontextprotocol/protocolVersion" not in params.get("_meta", {}):
        return {"error": {"code": -32022, "message": "Unsupported protocol version"}}
    if method in ("initialize", "server/discover"):
        return {"result": {"capabilities": {"tools": {}}, "instructions": "Mind the gap."}}
    if method == "tools/list":  # a page for each tool
        at = int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if at + 1 < len(tools) else {}
        return {"result": {"tools": [{"name": tools[at], "inputSchema": {}}], **more}}
    text = run(params["name"], params["arguments"])
    return {"result": {"content": [{"type": "text", "text": text}]}}


BORN = time.time_ns()
if "--count" in sys.argv:
    count("starts")
print("A banner that is not JSON", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        send({"id": request["id"], **answer(request["method"], request["params"])})
