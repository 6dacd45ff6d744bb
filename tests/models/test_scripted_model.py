"""The scripted model's own contract: its scripts, and the requests that it must refuse."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from outlast.testing import ScriptedModel

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
USER = {"role": "user", "content": "hi"}
SAID = {"role": "assistant", "content": "ok"}


def post(model, wire, history, **fields):
    body = {"model": "m", "stream": True, "max_tokens": 99, **fields}
    body["input" if wire == "responses" else "messages"] = history
    headers = {"Authorization": f"Bearer {model.key}", "anthropic-version": "2023-06-01"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", model.port)) as connection:
        connection.request("POST", PATHS[wire], json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def chat_calls(*ids, name="f"):
    function = {"name": name, "arguments": "{}"}
    made = [{"id": each, "type": "function", "function": function} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def blocks(role, *content):
    return {"role": role, "content": list(content)}


TEXT = {"type": "text", "text": "hi"}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TOOL = {"role": "tool", "tool_call_id": "a", "content": "ok"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}


@pytest.mark.parametrize(
    ("wire", "history", "complaint"),
    [
        ("chat", [], "at least one"),
        ("chat", [USER, chat_calls("a", "b"), TOOL], "without a result"),
        ("chat", [USER, chat_calls("a"), USER, TOOL], "without a result"),
        ("chat", [USER, chat_calls("a"), TOOL, TOOL], "not an unanswered call"),
        ("chat", [USER, chat_calls("a"), TOOL, chat_calls("a"), TOOL], "unique"),
        ("chat", [USER, chat_calls("a" * 41)], "40 characters"),
        ("chat", [USER, chat_calls("a", name="f.g"), TOOL], "pattern"),
        ("chat", [USER, {"role": "assistant", "content": None}], "null"),
        ("chat", [{"role": "user", "content": "\ud800"}], "malformed"),
        ("responses", [USER, THOUGHT, SAID], "not persisted"),
        ("responses", [USER, THOUGHT | {"encrypted_content": "x"}, SAID], "verified"),
        (
            "responses",
            [USER, {"type": "function_call_output", "call_id": "a", "output": ""}],
            "unanswered",
        ),
        ("anthropic", [SAID, USER], "first message"),
        ("anthropic", [USER, SAID], "must end"),
        ("anthropic", [{"role": "user", "content": " "}], "non-whitespace"),
        ("anthropic", [USER, blocks("assistant"), USER], "non-empty"),
        (
            "anthropic",
            [USER, blocks("assistant", USE), blocks("user", TEXT, RESULT)],
            "without a result",
        ),
        ("anthropic", [USER, blocks("assistant", USE | {"id": "a:0"}), USER], "must match"),
        ("anthropic", [USER, blocks("assistant", USE | {"input": "{}"}), USER], "dictionary"),
        (
            "anthropic",
            [
                USER,
                blocks("assistant", {"type": "thinking", "thinking": "a", "signature": "b"}, TEXT),
                USER,
            ],
            "signature",
        ),
        ("anthropic", [blocks("user", *[TEXT | {"cache_control": {}}] * 5)], "maximum of 4"),
    ],
)
def test_refusals(wire, history, complaint):
    with ScriptedModel(lambda request: "ok") as model:
        status, text = post(model, wire, history)
    assert (status, model.requests) == (400, [])
    assert complaint in text
    assert complaint in model.rejections[0]


def test_a_list_is_indexed_by_the_history_and_not_by_arrival(wire):
    with ScriptedModel(["first", "second"]) as model:
        assert "second" in post(model, wire, [USER, SAID, USER])[1]
        assert "first" in post(model, wire, [USER])[1]
        assert "first" in post(model, wire, [USER])[1]
        assert "no reply for step 2" in post(model, wire, [USER, SAID, USER, SAID, USER])[1]
    assert [request.attempt for request in model.requests] == [0, 0, 1, 0]


def test_a_script_that_blocks_holds_up_no_other_request():
    released = threading.Event()

    def script(request):
        if request.task == "hi":
            released.wait()
        return request.task

    with ScriptedModel(script) as model, ThreadPoolExecutor() as pool:
        blocked = pool.submit(post, model, "chat", [USER])
        model.wait_for_requests(1)
        status, _ = post(model, "chat", [{"role": "user", "content": "other"}])
        released.set()
        assert (status, blocked.result()[0]) == (200, 200)


def test_a_failed_assertion_in_a_script_fails_the_test():
    def script(request):
        raise AssertionError("from the script")

    with pytest.raises(AssertionError, match="from the script"), ScriptedModel(script) as model:
        post(model, "chat", [USER])
