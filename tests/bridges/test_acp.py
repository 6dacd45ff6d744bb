"""`outlast acp`, on the wire. What it sends is checked against the TypeScript SDK's schema."""

import base64
import json
import sys
from pathlib import Path

import jsonschema
import pytest
from bridges.rig import NODE_MODULES, Editor, beside, kill_host_during, lose_command
from bridges.test_mcp import PNG
from support.machine import HAS_SANDBOX, files_holding, wait_for

from outlast.testing import attempts, call, http_error, reply, stall, think

asks = pytest.mark.skipif(not HAS_SANDBOX, reason="a grant is asked for only in a sandbox")
SCHEMA = NODE_MODULES / "@agentclientprotocol/sdk/schema/schema.json"
SHAPES = {
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
}
ASKING = call("shell", command="echo x >> ran", grant="files.test", reason="to fetch")
SCRIPTS = {}  # by the first word of the task


def scripted(request):
    return SCRIPTS[request.task.split()[0]][request.step]


@pytest.fixture(scope="module")
def desk(bridged_host):
    desk = beside(bridged_host)
    desk.scripted = desk.model(scripted)
    return desk


@pytest.fixture(scope="module")
def editor(desk):
    editor = Editor(desk)
    yield editor
    editor.close()
    if SCHEMA.exists():
        definitions = json.loads(SCHEMA.read_bytes())["$defs"]
        for method, shape in SHAPES.items():
            check = jsonschema.Draft202012Validator({"$defs": definitions, **definitions[shape]})
            for message in editor.sent(method):
                check.validate(message["params"])


def test_a_turn_streams_its_text_calls_and_diffs_through_a_host_kill(place, editor):
    place.write("a b.txt", "one\ntwo\n")
    edit = call("edit", path="a b.txt", old="two", new="three")
    SCRIPTS["stream"] = [
        [think("Let me see."), "Editing. ", edit, call("write", path="n.txt", content="new\n")],
        call("shell", command=place.gated_command()),
        reply("All done.", chunk_chars=3),
    ]
    prompt = editor.say(session := editor.new(place), "stream")
    editor.until(lambda: "began effect" in str(editor.updates(session, "tool_call_update")))
    kill_host_during(place)
    assert editor.result(prompt) == {"stopReason": "end_turn"}
    assert editor.words(session).endswith("Editing. All done.")
    assert editor.words(session, "agent_thought_chunk") == "Let me see."
    assert not editor.updates(session, "user_message_chunk")
    assert [u["kind"] for u in editor.updates(session, "tool_call")] == ["edit", "edit", "execute"]
    edited, written, ran = [u for u in editor.updates(session) if u.get("status") == "completed"]
    change = {"type": "diff", "oldText": "one\ntwo\n", "newText": "one\nthree\n"}
    assert edited["content"][0] == change | {"path": str(place.project / "a b.txt")}
    assert written["content"][0].get("oldText") is None
    assert "finished effect" in str(ran) and place.read("effect.count") == "x"


def test_a_reply_that_a_kill_cuts_off_is_not_doubled(place, editor):
    SCRIPTS["cut"] = [attempts(stall("The first half"), "The first half, and the rest.")]
    prompt = editor.say(session := editor.new(place), "cut")
    editor.until(lambda: "half" in editor.words(session))
    place.kill_host()
    assert editor.result(prompt)["stopReason"] == "end_turn"
    assert editor.words(session).split("\n\n")[-1] == "The first half, and the rest."


def test_cancel_ends_the_command_and_the_next_prompt_is_answered(place, editor):
    SCRIPTS["cancel"] = [call("shell", command=place.gated_command()), "Hello."]
    prompt = editor.say(session := editor.new(place), "cancel")
    wait_for(lambda: place.read("effect.count"))
    editor.send(method="session/cancel", params={"sessionId": session})
    assert editor.result(prompt)["stopReason"] == "cancelled"
    assert editor.updates(session, "tool_call_update")[-1]["status"] == "failed"
    assert editor.prompt(session, "hi") == "end_turn" and editor.words(session).endswith("Hello.")


def test_a_prompt_during_a_turn_steers_it(place, desk, editor):
    SCRIPTS["steer"] = [call("shell", command=place.gated_command()), "Turned."]
    first = editor.say(session := editor.new(place), "steer")
    wait_for(lambda: place.read("effect.count"))
    second = editor.say(session, "turn left")
    wait_for(lambda: place.info(session)["queued"])
    place.write("effect.go", "")
    assert editor.result(first) == editor.result(second) == {"stopReason": "end_turn"}
    assert desk.scripted.requests[-1].last.text == "turn left"


def test_a_prompt_is_cancelled_even_before_it_has_reached_the_host(place, editor):
    SCRIPTS["hasty"] = [stall("Never")]
    prompt = editor.say(session := editor.new(place), "hasty")
    editor.send(method="session/cancel", params={"sessionId": session})
    assert editor.result(prompt)["stopReason"] == "cancelled"
    place.wait_state(session, "idle")


@asks
def test_permission_is_asked_once_through_a_kill_and_can_be_put_off(place, editor):
    SCRIPTS["ask"] = [
        ASKING,
        ASKING,
        call("shell", command="echo x >> ran", grant="b.test"),
        "Done.",
    ]
    prompt = editor.say(session := editor.new(place), "ask")
    first = editor.question(session)
    about = first["params"]["toolCall"]
    assert about["toolCallId"] == editor.updates(session, "tool_call")[0]["toolCallId"]
    assert about["kind"] == "execute" and "files.test" in about["title"]
    assert [each["kind"] for each in first["params"]["options"]] == ["allow_always", "reject_once"]
    place.kill_host()
    editor.choose(first, "deny")
    editor.choose(editor.question(session, 2), None)
    assert editor.result(prompt)["stopReason"] == "end_turn" and not place.read("ran")
    assert "outlast approve" in editor.words(session)
    prompt = editor.say(session, "go on")
    editor.choose(editor.question(session, 3), "allow")
    last = editor.question(session, 4)
    place.call("call.decide", session=session, allow=True)  # in a terminal, say
    assert editor.result(prompt)["stopReason"] == "end_turn" and place.read("ran") == "x\nx\n"
    editor.until(lambda: editor.sent("$/cancel_request", requestId=last["id"]))


@asks
def test_cancel_with_a_question_open(place, editor):
    SCRIPTS["doubt"] = [ASKING]
    prompt = editor.say(session := editor.new(place), "doubt")
    question = editor.question(session)
    editor.send(method="session/cancel", params={"sessionId": session})
    editor.choose(question, None)
    assert editor.result(prompt)["stopReason"] == "cancelled" and not place.read("ran")
    assert not place.info(session)["approvals"]


@asks
def test_modes_are_the_sandbox_and_cannot_turn_it_off(place, editor):
    SCRIPTS["modes"] = [call("write", path="a.txt", content="x"), "Refused."]
    opened = editor.ask("session/new", cwd=str(place.project), mcpServers=[])
    session, modes = opened["sessionId"], opened["modes"]
    assert [mode["id"] for mode in modes["availableModes"]] == ["read-only", "workspace-write"]
    assert modes["currentModeId"] == "workspace-write"
    refusal = editor.error("session/set_mode", sessionId=session, modeId="off")
    assert "--sandbox off" in refusal["message"]
    editor.ask("session/set_mode", sessionId=session, modeId="read-only")
    assert editor.prompt(session, "modes") == "end_turn" and not place.read("a.txt")


def test_mentions_attachments_and_images_reach_the_model(place, desk, editor):
    SCRIPTS["look"], file = ["Seen."], place.project / "é b.py"
    link = {"type": "resource_link", "name": "b", "uri": file.as_uri()}
    attached = {"type": "resource", "resource": {"uri": file.as_uri(), "text": "unsaved = 1"}}
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    editor.prompt(editor.new(place), "look at", link, attached, image)
    seen = [request for request in desk.scripted.requests if request.task.startswith("look")][-1]
    assert f"look at {file}" in seen.task and "unsaved = 1" in seen.task and len(seen.images) == 1


def test_the_editors_mcp_servers_are_used_and_their_keys_are_not_stored(place, desk, editor):
    source = Path(__file__).parents[1] / "extensions/sample_server.py"
    path, key = place.write("server.py", source.read_bytes()), "an-editors-key-0123456789"
    env = [{"name": "SAMPLE_TOKEN", "value": key}, {"name": "SAMPLE_COLOUR", "value": "teal"}]
    server = {"name": "sample", "command": sys.executable, "args": [str(path)], "env": env}
    show = call("shell", command='python -c "import os; print(os.environ)"')
    SCRIPTS["serve"] = [[call("mcp__sample__environment"), show], "Done."]
    assert editor.prompt(editor.new(place, [server]), "serve") == "end_turn"
    served, commanded = [r for r in desk.scripted.requests if r.task == "serve"][-1].results
    assert "SAMPLE_COLOUR=teal" in served and "SAMPLE_TOKEN=[redacted]" in served
    assert "SAMPLE" not in commanded
    assert not files_holding(key, place.home.path)


def test_errors_have_their_codes_and_causes(place, editor):
    SCRIPTS["fail"] = [http_error(400, "no such model")]
    session = editor.new(place)
    assert editor.error("session/new", cwd="relative", mcpServers=[])["code"] == -32602
    missing = {"sessionId": "nobody", "cwd": str(place.project), "mcpServers": []}
    assert editor.error("session/load", **missing)["code"] == -32002
    assert "empty" in editor.answer(editor.say(session, " "))["error"]["message"]
    broken = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    assert "PNG" in editor.answer(editor.say(session, "x", broken))["error"]["message"]
    assert "no such model" in editor.answer(editor.say(session, "fail"))["error"]["message"]
    SCRIPTS["fail"] = ["Better."]
    assert editor.prompt(session, "again") == "end_turn"
    editor.received[:] = [each for each in editor.received if session not in str(each)]
    editor.load(place, session, "session/resume")
    assert not editor.words(session)  # unlike a load, it replays nothing


def test_closing_the_editor_leaves_it_running_and_loading_replays_it(place, desk, editor):
    SCRIPTS["leave"] = [
        ["Starting.", call("shell", command=place.gated_command())],
        "Done.",
        "Yes.",
    ]
    first = Editor(desk)
    unused = first.new(place)
    first.say(session := first.new(place), "leave")
    wait_for(lambda: place.read("effect.count"))
    first.close()
    assert [place.info(each)["state"] for each in (session, unused)] == ["working", "archived"]
    (listed,) = editor.ask("session/list", cwd=str(place.project))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "leave")
    editor.load(place, session)
    kinds = [update["sessionUpdate"] for update in editor.updates(session)]
    assert kinds[:3] == ["user_message_chunk", "agent_message_chunk", "tool_call"]
    place.write("effect.go", "")
    editor.until(lambda: editor.words(session) == "Starting.Done.")
    assert editor.prompt(session, "really?") == "end_turn" and place.read("effect.count") == "x"
    assert editor.words(session, "user_message_chunk") == "leave"
    SCRIPTS["late"] = ["Welcome."]
    editor.load(place, unused)
    assert editor.prompt(unused, "late") == "end_turn" and "rchived" not in editor.words(unused)


def test_a_parked_call_and_a_limit_are_put_to_the_user(machine):
    machine.model([call("shell", command=machine.gated_command()), "Done."])
    editor = Editor(machine, "--max-steps", "1")
    prompt = editor.say(session := editor.new(machine), "work")
    lose_command(machine)
    question = editor.question(session)
    by_rule = {option["kind"]: option["optionId"] for option in question["params"]["options"][::-1]}
    assert "retry" not in by_rule.values()
    editor.choose(question, "done")
    assert editor.result(prompt)["stopReason"] == "max_turn_requests"
    assert machine.read("effect.count") == "x"
    assert editor.prompt(session, "go on") == "end_turn" and editor.words(session).endswith("Done.")
    editor.close()


def test_with_no_model_the_editor_is_told_how_to_sign_in(place):
    editor = Editor(place)
    error = editor.error("session/new", cwd=str(place.project), mcpServers=[])
    assert error["code"] == -32000 and "OUTLAST_MODEL" in error["message"]
    assert editor.greeting["authMethods"]
    editor.close()
