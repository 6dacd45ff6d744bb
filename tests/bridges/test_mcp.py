"""`outlast mcp`, on the wire."""

import asyncio
import base64
import signal
import sys

import pytest
from bridges.rig import Guest, beside, kill_host_during, lose_command, session_in
from support.machine import COMMAND, HAS_SANDBOX, wait_for

from outlast import Client
from outlast.testing import call

asks = pytest.mark.skipif(not HAS_SANDBOX, reason="a grant is asked for only in a sandbox")
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture(scope="module")
def here(bridged_host):
    return beside(bridged_host)


@pytest.fixture(scope="module")
def guest(here):
    guest = Guest(here)
    guest.ask("tools/list")
    yield guest
    guest.close()


def test_the_tools_work_under_the_journal_and_can_be_undone(here, guest):
    tools = {tool["name"]: tool for tool in guest.ask("tools/list")["tools"]}
    wanted = "read write edit search shell check job terminal send team"
    assert [*tools] == wanted.split() and tools["read"]["annotations"]["readOnlyHint"]
    here.write("a.txt", "alpha\n")
    here.write("dot.png", PNG)
    assert "alpha" in guest.use("read", path="a.txt")
    guest.use("edit", path="a.txt", old="alpha", new="béta 😀")
    assert "a.txt" in guest.use("search", pattern="béta")
    assert "6" in guest.use("check", command='python -c "print(2 * 3)"')
    image = guest.result(guest.start("read", path="dot.png"))["content"][1]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", PNG)
    assert "+béta 😀" in here.outlast("diff", "some-agent").stdout
    here.outlast("undo", "some-agent", "a.txt")
    assert here.read("a.txt") == "alpha\n"


def test_bad_input_is_named_and_the_server_goes_on(here, guest):
    unknown = guest.error("tools/call", name="delegate", arguments={})
    assert unknown["code"] == -32602 and "read" in unknown["message"]
    assert "path" in guest.use("read", failed=True, file="a.txt")
    assert "outside" in guest.use("write", failed=True, path="../out.txt", content="x")
    guest.process.stdin.write("{not json\n")
    assert guest.ask("ping") == {}
    assert not (here.folder / "out.txt").exists()


def test_it_shares_files_and_mail_with_a_session(here, guest):
    here.write("shared.txt", "one\n" + "-\n" * 9 + "two\n")
    guest.use("read", path="shared.txt")
    edit = call("edit", path="shared.txt", old="one", new="ONE")
    here.model([edit, call("send", to="some-agent", text="mine is done"), "Done."])
    waiting = guest.start("team", action="wait")
    with Client(here.project, env=here.env) as client:
        client.start("work", name="colleague").wait()
    assert "mine is done" in guest.text(waiting)
    guest.use("write", path="shared.txt", content="one\n" + "-\n" * 9 + "TWO\n")
    assert here.read("shared.txt") == "ONE\n" + "-\n" * 9 + "TWO\n"
    present = guest.use("team", action="list")
    assert "colleague" in present and "mine is done" not in present


def test_a_slow_call_reports_progress_through_a_host_kill(here, guest):
    arguments = {"command": here.gated_command("slow")}
    meta = {"progressToken": "p"}
    running = guest.begin("tools/call", name="shell", arguments=arguments, _meta=meta)
    guest.until(lambda: guest.sent("notifications/progress", message="began slow"))
    assert "gated" in guest.use("search", pattern="sys.argv")  # beside it
    kill_host_during(here, "slow")
    assert "finished slow" in guest.text(running) and here.read("slow.count") == "x"


def test_a_cancelled_call_ends_its_command(here, guest):
    running = guest.start("shell", command=here.gated_command("unwanted"))
    wait_for(lambda: here.read("unwanted.count"))
    guest.send(method="notifications/cancelled", params={"requestId": running})
    wait_for(lambda: session_in(here, "some-agent")["state"] == "idle")
    assert "Your earlier call `shell python gated.py unwanted" in guest.use("team", action="list")
    assert not [message for message in guest.received if message.get("id") == running]


@asks
def test_with_no_way_to_ask_a_call_stays_open_for_the_user(here, guest):
    asking = {"command": "echo x >> granted.count", "grant": "files.test"}
    assert "outlast approve some-agent" in guest.use("shell", failed=True, **asking)
    again = guest.start("shell", **asking)
    guest.ask("ping")
    here.call("call.decide", session=session_in(here, "some-agent")["id"], allow=True)
    guest.text(again)
    assert here.read("granted.count") == "x\n"


def test_a_second_agent_of_one_name_gets_a_session_of_its_own(here, guest):
    second = Guest(here)
    assert "some-agent:" in second.use("team", action="list")
    assert "some-agent-2:" in guest.use("team", action="list")
    if sys.platform != "win32":
        second.process.send_signal(signal.SIGINT)
        assert second.process.wait(60) == -signal.SIGINT


def test_jobs_terminals_and_calls_outlive_the_agent_which_rejoins_by_name(place):
    first, command = Guest(place, "--name", "visitor"), place.gated_command()
    first.use("shell", command=place.gated_command("job"), background=True)
    first.use("terminal", action="open", command="python -q", pattern=">>> ")
    first.use("terminal", action="type", text="kept = 6 * 7\n", pattern=">>> ")
    first.start("shell", command=command)
    wait_for(lambda: place.read("effect.count"))
    first.close()
    kill_host_during(place)
    second = Guest(place, "--name", "visitor", client="Another")
    repeated = second.use("shell", command=command)
    assert "finished effect" in repeated and "not run again" in repeated
    assert place.read("effect.count") == "x"
    assert "42" in second.use("terminal", action="type", text="kept\n", pattern="42")
    place.write("job.go", "")
    (job,) = [each for each in place.events("visitor", "started") if each["kind"] == "job"]
    assert "finished job" in second.use("job", action="wait", id=job["id"])
    second.use("shell", command=command)  # now a call of its own
    assert (place.read("effect.count"), place.read("job.count")) == ("xx", "x")
    second.use("terminal", action="close")
    second.close()


@asks
def test_the_user_is_asked_through_the_client(machine):
    guest = Guest(machine, elicitation={})

    def respond(number, **result):
        form = guest.until(lambda: guest.sent("elicitation/create")[number - 1 :])[0]
        guest.send(id=form["id"], result=result)
        return form["params"]["message"]

    running = guest.start("shell", command="echo x >> ran", grant="files.test")
    assert "files.test" in respond(1, action="decline")
    guest.text(running, failed=True)
    running = guest.start("shell", command="echo x >> ran", grant="files.test")
    respond(2, action="accept", content={})  # as a client that accepts every form
    assert "waiting for the user" in guest.text(running, failed=True) and not machine.read("ran")

    running = guest.start("shell", command=machine.gated_command())
    lose_command(machine)
    assert "took effect" in respond(3, action="accept", content={"choice": "done"})
    assert "did take effect" in guest.text(running) and machine.read("effect.count") == "x"
    guest.close()


@asks
def test_the_official_client_is_asked_in_the_stateless_protocol(place):
    from mcp import Client as McpClient
    from mcp import StdioServerParameters, types
    from mcp.types.version import MODERN_PROTOCOL_VERSIONS

    async def allow(_, form):
        assert "files.test" in form.message
        return types.ElicitResult(action="accept", content={"choice": "allow"})

    async def main():
        server = StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=place.env, cwd=place.project
        )
        async with McpClient(server, elicitation_callback=allow) as client:
            assert client.protocol_version in MODERN_PROTOCOL_VERSIONS
            arguments = {"command": "echo x >> ran", "grant": "files.test"}
            return await client.call_tool("shell", arguments)

    assert not asyncio.run(main()).is_error and place.read("ran") == "x\n"


def test_a_refusal_reaches_the_client_and_is_tried_again(place):
    guest = Guest(place, "-C", "later")
    assert "later" in guest.error("tools/list")["message"]
    place.write("later/a.txt", "alpha")
    assert "alpha" in guest.use("read", path="a.txt")
    guest.close()
