"""What is sent. The scripted model refuses whatever the providers would."""

import itertools
import json
import random

import pytest

from outlast.messages import (
    AssistantMessage,
    Image,
    Reasoning,
    Text,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from outlast.testing import WIRES, Usage, attempts, call, drop, http_error, raw_call, reply, think

PICTURE = Image("image/png", "aGVsbG8=")
THOUGHTFUL = [think("Look first."), "Looking.", call("shell", command="ls"), call("shell")]


def test_a_reply_and_its_results_go_round(talk_to, wire):
    talk = talk_to([reply(*THOUGHTFUL, usage=Usage(100, 20, 60), chunk_chars=2), "█😀"], wire)
    first = talk.step()
    assert (first.stop, first.usage) == ("calls", Usage(100, 20, 60))
    assert "".join(text for kind, text in talk.deltas if kind == "reasoning") == "Look first."
    assert talk.ask().blocks == (Text("█😀"),)
    request = talk.model.requests[1]
    said = request.messages[1]
    assert (request.system, request.tools, request.task) == ("Be brief.", ["shell"], "task")
    assert (said.text, said.reasoning) == ("Looking.", ["Look first."])
    assert [c.arguments for c in said.calls] == [{"command": "ls"}, {}]
    assert request.results == ["ok", "ok"]


def test_each_request_extends_the_last_even_after_a_restart(talk_to, wire):
    talk = talk_to(lambda request: THOUGHTFUL, wire)
    for step in range(4):
        talk.step()
        talk.add(UserMessage("more"))
        if step == 1:
            talk.switch(wire)
    for earlier, later in itertools.pairwise(talk.model.requests):
        assert later.body.startswith(earlier.body.rstrip(b"]}"))


@pytest.mark.parametrize(("own", "other"), list(itertools.permutations(WIRES, 2)))
def test_reasoning_returns_only_to_its_own_provider(talk_to, own, other):
    def script(request):
        whole = [think(f"{request.wire} {request.step}"), call("shell")]
        return attempts(drop(think("never signed")), whole) if request.step == 0 else whole

    talk = talk_to(script, own)
    talk.step()
    talk.switch(other)
    talk.step()
    talk.switch(own)
    talk.step()
    thoughts = [[t for m in r.messages for t in m.reasoning] for r in talk.model.requests]
    assert thoughts == [[], [], [], [f"{own} 0"]]
    assert talk.model.rejections == []


def test_thinking_bound_to_an_earlier_prefix_is_left_out(talk_to):
    talk = talk_to(lambda request: [think(f"step {request.step}"), call("shell")], "anthropic")
    talk.step()
    talk.history[0] = UserMessage("a summary")
    talk.switch("anthropic")
    talk.step()
    talk.switch("anthropic")
    talk.step()
    assert [t for m in talk.model.requests[-1].messages for t in m.reasoning] == ["step 1"]
    assert talk.model.rejections == []


@pytest.mark.parametrize(
    ("wire", "complaint"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("responses", "The encrypted content gAAA could not be verified."),
    ],
)
def test_reasoning_that_the_provider_disowns_is_given_up(talk_to, wire, complaint):
    talk = talk_to([THOUGHTFUL, attempts(http_error(400, complaint), "done")], wire)
    talk.step()
    assert talk.ask().blocks == (Text("done"),)
    assert [r.messages[1].reasoning for r in talk.model.requests[1:]] == [["Look first."], []]


@pytest.mark.parametrize(
    ("wire", "field", "complaint"),
    [
        ("chat", "stream_options", "Unrecognized request argument supplied: stream_options"),
        ("responses", "reasoning", "Unsupported parameter: 'reasoning.summary'"),
        ("anthropic", "cache_control", "cache_control: Extra inputs are not permitted"),
        ("anthropic", "thinking", "adaptive thinking is not supported on this model"),
    ],
)
def test_an_optional_field_that_is_refused_stays_out(talk_to, wire, field, complaint):
    talk = talk_to(lambda r: http_error(400, complaint) if field in r.json else call("shell"), wire)
    talk.step()
    talk.step()
    before, after, _ = (set(request.json) for request in talk.model.requests)
    assert before - after == {field}
    assert talk.retries == []


def test_a_template_that_needs_alternating_roles_gets_them(talk_to):
    def script(request):
        roles = [message.role for message in request.messages]
        repeated = any(a == b for a, b in itertools.pairwise(roles))
        return http_error(500, "Conversation roles must alternate") if repeated else "done"

    talk = talk_to(script)
    talk.add(UserMessage("and this"))
    assert talk.ask().blocks == (Text("done"),)
    assert talk.model.requests[-1].last.text == "and this"


def test_a_server_that_takes_only_short_ids_gets_them(talk_to):
    refusal = http_error(400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
    talk = talk_to([call("shell"), attempts(refusal, "done")])
    talk.step()
    talk.ask()
    assert [len(request.last.call) for request in talk.model.requests[1:]] == [29, 9]


def test_images_reach_the_model_from_users_and_tools(talk_to, wire):
    talk = talk_to([[call("shell"), call("shell")], "seen"], wire)
    talk.add(UserMessage("", (PICTURE,)))
    blocks = talk.ask().blocks
    first, second = (block.id for block in blocks)
    talk.add(AssistantMessage(blocks), ToolMessage(first, "a.png", images=(PICTURE,)))
    talk.add(ToolMessage(second, "no", failed=True))
    talk.ask()
    assert talk.model.requests[1].images == [PICTURE, PICTURE]
    assert talk.model.requests[1].results == ["a.png", "no"]


@pytest.mark.parametrize("given", ["call_0", "call_repeated", "functions.shell:0", "x" * 70])
def test_call_ids_are_unique_and_valid_everywhere(talk_to, wire, given):
    talk = talk_to(
        lambda request: [raw_call("shell", f'{{"n":{n}}}', id=given) for n in (1, 2)], wire
    )
    ids = [block.id for _ in range(2) for block in talk.step().blocks]
    assert len(set(ids)) == 4
    for other in ("chat", "anthropic"):
        talk.switch(other)
        talk.ask()
        assert [c.id for m in talk.model.requests[-1].messages for c in m.calls] == ids


@pytest.mark.parametrize("stop", ["length", "refused"])
def test_a_reply_cut_short_holds_no_calls(talk_to, wire, stop):
    cut = reply(think("hm"), call("shell"), raw_call("shell", '{"comm'), stop=stop)
    talk = talk_to([cut, "done"], wire)
    first = talk.step()
    assert first.stop == stop
    assert [type(block) for block in first.blocks] == [Reasoning]
    assert talk.ask().stop == "done"


def test_invalid_arguments_reach_the_loop_as_written(talk_to, wire):
    talk = talk_to([raw_call("shell", "{'command': ls}"), "done"], wire)
    assert talk.step().blocks[0].arguments == "{'command': ls}"
    talk.ask()
    assert talk.model.requests[1].messages[1].calls[0].arguments == {
        "invalid_json": "{'command': ls}"
    }


def test_any_history_makes_a_valid_request(talk_to, wire):
    chance = random.Random(1)
    texts = ["", " \n", "text", "\udcff", "\x00\u2028", '"}]']
    ids = ["a", "b", "c", "", "a.b:0", "z" * 80]
    arguments = ["", "{}", "[1]", "{", '{"a":"\\ud800"}', '{"a":1e999}', '{"a":' * 5000, "\udcff"]

    def block():
        name = chance.choice(["shell", "", "a.b", "n" * 70])
        made = ToolCall(chance.choice(ids), name, chance.choice(arguments))
        foreign = Reasoning("hm", "elsewhere", {"signature": "x"})
        return chance.choice([Text(chance.choice(texts)), made, made, foreign])

    def message():
        text, images = chance.choice(texts), (PICTURE,) * chance.randrange(2)
        return chance.choice(
            [
                UserMessage(text, images),
                AssistantMessage(tuple(block() for _ in range(chance.randrange(4)))),
                ToolMessage(chance.choice(ids), text, chance.random() < 0.5, images),
            ]
        )

    talk = talk_to(lambda request: "ok", wire)
    for _ in range(150):
        talk.history = [message() for _ in range(chance.randrange(8))]
        talk.switch(wire, system=chance.choice(texts))
        talk.ask()
    assert talk.model.rejections == []


def test_a_message_typed_between_a_call_and_its_result_follows_the_result(talk_to, wire):
    talk = talk_to([call("shell"), "done"], wire)
    blocks = talk.ask().blocks
    talk.add(AssistantMessage(blocks), UserMessage("hi"), ToolMessage(blocks[0].id, "out"))
    talk.ask()
    assert [m.text for m in talk.model.requests[1].messages[2:]] == ["out", "hi"]


@pytest.mark.parametrize(
    ("wire", "model", "expected"),
    [
        ("chat", "ollama:m", {"reasoning_effort": "high", "max_tokens": 9000}),
        (
            "chat",
            "openrouter:anthropic/m",
            {"reasoning": {"effort": "high"}, "cache_control": {"type": "ephemeral"}},
        ),
        (
            "responses",
            "openai:m",
            {
                "reasoning": {"effort": "high", "summary": "auto"},
                "store": False,
                "prompt_cache_key": "session",
                "max_output_tokens": 9000,
            },
        ),
        (
            "anthropic",
            "anthropic:claude-sonnet-5-6",
            {
                "output_config": {"effort": "high"},
                "cache_control": {"type": "ephemeral"},
                "max_tokens": 9000,
            },
        ),
        (
            "anthropic",
            "anthropic:claude-haiku-4-5-20251001",
            {"thinking": {"type": "enabled", "budget_tokens": 4500}},
        ),
    ],
)
def test_settings_take_each_providers_form(talk_to, wire, model, expected):
    talk = talk_to([], wire, model=model, reasoning_effort="high", max_output_tokens=9000)
    body = json.loads(talk.conversation.body())
    assert {name: body[name] for name in expected} == expected


def test_a_foreign_call_gets_what_gemini_and_deepseek_demand(talk_to):
    talk = talk_to([call("shell")], "anthropic")
    talk.step()
    talk.switch("chat", model="gemini:m")
    made = json.loads(talk.conversation.body())["messages"][2]["tool_calls"][0]
    assert (
        made["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"
    )
    talk.switch("chat", model="deepseek:m")
    assert json.loads(talk.conversation.body())["messages"][2]["reasoning_content"] == ""
