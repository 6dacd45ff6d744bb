"""A call through each interface, in a project of 5,000 files: `python benchmarks/interfaces.py`.

Beside `outlast mcp` runs the least that the same SDK can do: a server that only reads a file.
"""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from bridges.rig import Editor, Guest
from support.machine import Machine

from outlast import AsyncClient, Client
from outlast.testing import call, reply

FILES, REPEATS, STARTS = 5_000, 30, 3
CHUNKS, STEPS, CALLS_A_STEP = 5_000, 100, 10
BARE_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("bare")
@server.tool()
def read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()
server.run()
"""


def median_ms(work, repeats=REPEATS):
    """`work` returns whether it was really done."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        assert work()
        times.append((time.perf_counter() - began) * 1000)
    return round(statistics.median(times), 2)


def script(request):
    if request.task == "stream":
        return reply("word " * CHUNKS, chunk_chars=5)
    if request.task == "long" and request.step < STEPS:
        return [call("read", path="small.py")] * CALLS_A_STEP
    return "Done."


def through_the_api(machine):
    program = [sys.executable, "-c", "import outlast; print(outlast.Client().exec('echo ok').text)"]
    with Client(machine.project, env=machine.env) as client:
        session = client.start("short")
        session.wait()
        return {
            "api_request_ms": median_ms(session.info),
            "api_turn_ms": median_ms(lambda: session.send("again") and session.wait() == "Done."),
            "api_exec_ms": median_ms(lambda: "ok" in client.exec("echo ok").text),
            "api_script_with_exec_ms": median_ms(
                lambda: (
                    b"ok" in subprocess.check_output(program, cwd=machine.project, env=machine.env)
                ),
                5,
            ),
            "command_exec_ms": median_ms(lambda: machine.outlast("exec", "git", "--version"), 5),
        }


def through_the_async_api(machine):
    client = AsyncClient(machine.project, env=machine.env)
    with asyncio.Runner() as runner:
        session = runner.run(client.start("short"))

        async def turn():
            return await session.send("again") and await session.wait() == "Done."

        figures = {
            "async_api_request_ms": median_ms(lambda: runner.run(session.info())),
            "async_api_turn_ms": median_ms(lambda: runner.run(turn())),
        }
    client.close()
    return figures


class BareMachine:
    """Starts the bare server in place of `outlast mcp`."""

    def __init__(self, machine):
        self.machine = machine

    def spawn(self, *_, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        argv = [sys.executable, "-c", BARE_SERVER]
        return subprocess.Popen(argv, cwd=self.machine.project, **pipes, **options)


def reading_through_mcp(machine, prefix):
    started = []

    def start():
        started.append(Guest(machine))
        return started[-1].ask("tools/list")["tools"]

    figures = {f"{prefix}_start_ms": median_ms(start, STARTS)}
    guest = started.pop()
    for other in started:
        other.close()
    for size in ("small", "large"):
        figures[f"{prefix}_read_{size}_ms"] = median_ms(
            lambda size=size: "the end" in guest.use("read", path=f"{size}.py")
        )
    return guest, figures


def through_mcp(machine):
    bare, figures = reading_through_mcp(BareMachine(machine), "bare_sdk")
    bare.close()
    guest, ours = reading_through_mcp(machine, "mcp")
    numbers = itertools.count()

    def write():
        content = f"x = {next(numbers)}\n"
        return (
            guest.use("write", path="new.py", content=content) and machine.read("new.py") == content
        )

    ours["mcp_write_ms"] = median_ms(write)
    ours["mcp_shell_ms"] = median_ms(lambda: "ok" in guest.use("shell", command="echo ok"))
    guest.close()
    return figures | ours


def through_acp(machine):
    started = []

    def start():
        started.append(Editor(machine))
        return started[-1].new(machine)

    def stream():
        session = editor.new(machine)
        return editor.prompt(session, "stream") and editor.words(session).count("word") == CHUNKS

    def load():
        editor.received.clear()
        editor.load(machine, long.id)
        return len(editor.updates(long.id, "tool_call")) == STEPS * CALLS_A_STEP

    with Client(machine.project, env=machine.env) as client:
        (long := client.start("long")).wait()
    figures = {"acp_start_ms": median_ms(start, STARTS)}
    editor = started[-1]
    session = editor.new(machine)
    figures["acp_turn_ms"] = median_ms(lambda: editor.prompt(session, "short") == "end_turn")
    figures[f"acp_stream_{CHUNKS}_chunks_ms"] = median_ms(stream, 3)
    figures[f"acp_load_{STEPS * CALLS_A_STEP}_calls_ms"] = median_ms(load, 3)
    for each in started:
        each.close()
    return figures


def measure():
    """Each figure by a name that ends in its unit. Times are medians."""
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder))
        try:
            for number in range(FILES):
                machine.write(f"src/{number // 100}/{number}.py", f"value = {number}\n")
            machine.write("small.py", "print('a line')\n" * 9 + "# the end\n")
            machine.write("large.py", "print('a longer line')\n" * 1_500 + "# the end\n")
            machine.git("init")
            machine.model(script)
            figures = {}
            for interface in (through_the_api, through_the_async_api, through_mcp, through_acp):
                figures |= interface(machine)
            return figures
        finally:
            machine.close()


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
