"""The stream parsers, on what compatible servers send and on seeded damage."""

import json
import random

import msgspec
import pytest

from outlast.messages import (
    AssistantMessage,
    Endpoint,
    Reasoning,
    Text,
    ToolCall,
    Usage,
    UserMessage,
)
from outlast.models.conversation import Conversation
from outlast.models.errors import Interrupted, Reported
from outlast.models.stream import ReplyReader
from outlast.testing import call, encode_stream, reply, think

RICH = reply(think("hm █"), "Héllo 😀", call("a", x="😀"), call("b", y=[1]), chunk_chars=4)


def conversation_on(wire):
    conversation = Conversation(Endpoint("p:m", wire, "http://h"), "", [], "k")
    conversation.append(UserMessage("task"))
    return conversation


def read(wire, *chunks):
    reader = ReplyReader(conversation_on(wire), lambda kind, text: text.encode())
    for chunk in filter(None, chunks):
        reader.feed(chunk)
    return reader.finish()


def sent_back(wire, answer):
    conversation = conversation_on(wire)
    conversation.append(AssistantMessage(answer.blocks))
    body = json.loads(conversation.body())
    return (body.get("messages") or body["input"])[1:]


def events(*items):
    return b"".join(b"data: %b\n\n" % json.dumps(item).encode() for item in items)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def calls_in(answer):
    return [(b.name, json.loads(b.arguments)) for b in answer.blocks if isinstance(b, ToolCall)]


X, Y = '{"x":1}', '{"y":2}'
TWO_CALLS = {
    "every index 0": [part("a", X, index=0, id="1"), part("a", Y, index=0, id="2")],
    "no index": [part("a", X[:3], id="1"), part(None, X[3:]), part("a", Y, id="2")],
    "no index, empty ids": [part("a", X, id=""), part("a", Y, id="")],
    "no ids": [part("a", X, index=0), part("a", Y, index=1)],
    "one id": [part("a", X, index=0, id="1"), part("a", Y, index=1, id="1")],
    "one id, one index": [part("a", X, index=0, id="1"), part("a", Y, index=0, id="1")],
    "objects": [part("a", {"x": 1}, index=0), part("a", {"y": 2}, index=1)],
    "interleaved from 1": [
        part("a", index=1),
        part("a", index=2),
        part(None, Y, index=2),
        part(None, X, index=1),
    ],
    "interleaved by id": [
        part("a", id="1"),
        part("a", id="2"),
        part(None, X, id="1"),
        part(None, Y, id="2"),
    ],
    "name on each fragment": [
        part("a", '{"x":', index=0, id="1"),
        part("a", "1}", index=0, id="1"),
        part("a", Y, index=1),
    ],
    "new id on each fragment": [
        part("a", X[:3], index=0, id="1"),
        part("", X[3:], index=0, id="9"),
        part("a", Y, index=1),
    ],
    "name last": [
        part(None, X, index=0, id="1"),
        part("a", index=0),
        part(None, Y, index=1, id="2"),
        part("a", index=1),
    ],
    "placeholder first": [
        part("a", "{}", index=0, id="1"),
        part(None, X, index=0),
        part("a", Y, index=1),
    ],
    "placeholder, named twice": [
        part("a", "{}", id="1"),
        part("a", X, id="1"),
        part("a", Y, id="2"),
    ],
    "sent again whole": [
        part("a", X, index=0, id="1"),
        part("a", X, index=0, id="1"),
        part("a", Y, index=1),
    ],
    "empty last fragment": [
        part("a", X, index=0),
        part("a", Y, index=1),
        {"index": 1, "function": None, "id": None},
    ],
}


@pytest.mark.parametrize("shape", TWO_CALLS)
def test_parallel_calls(shape):
    fragments = [delta(content=None, tool_calls=[each]) for each in TWO_CALLS[shape]]
    answer = read("chat", events(*fragments, delta("stop", tool_calls=None)))
    assert calls_in(answer) == [("a", {"x": 1}), ("a", {"y": 2})]
    assert answer.stop == "calls"
    assert len({block.id for block in answer.blocks}) == 2


FRAMINGS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "no space": lambda data: data.replace(b"data: ", b"data:"),
    "no blank lines": lambda data: data.replace(b"\n\n", b"\n"),
    "no last line break": lambda data: data.rstrip(),
    "comments": lambda data: data.replace(b"\n\n", b"\n\n: hi\n\nid: 1\ndata: ping\n\ndata:\n\n"),
    "split data": lambda data: data.replace(b"data: {", b"data: {\r\ndata: "),
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_framing_and_chunk_boundaries_change_nothing(wire, framing):
    data = b"".join(encode_stream(wire, RICH))
    expected, framed, chance = read(wire, data), FRAMINGS[framing](data), random.Random(2)
    assert calls_in(expected) == [("a", {"x": "😀"}), ("b", {"y": [1]})]
    for size in (1, *(chance.randrange(2, 400) for _ in range(8))):
        assert read(wire, *(framed[i : i + size] for i in range(0, len(framed), size))) == expected


def test_no_prefix_of_a_stream_passes_for_the_reply(wire):
    data = b"".join(encode_stream(wire, RICH))
    expected, accepted = read(wire, data), 0
    for end in range(0, len(data), 11):
        try:
            answer = read(wire, data[:end])
        except Interrupted:
            continue
        assert (answer.blocks, answer.stop) == (expected.blocks, expected.stop)
        accepted += 1
    assert accepted < 5


def damaged(value, chance):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice([None, 0, -1.5, True, "", "x", "\ud800", [], [None], {}, {"a": 1}])
    value = value.copy()
    key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
    if chance.random() < 0.2:
        del value[key]
    else:
        value[key] = damaged(value[key], chance)
    return value


def test_damage_gives_a_retry_or_a_reply_that_can_be_stored_and_sent(wire):
    chance, replies = random.Random(3), 0
    stream = [e.partition(b"data: ")[2] for e in encode_stream(wire, RICH) if b"[DONE]" not in e]
    for _ in range(1200):
        items = [json.loads(data) for data in stream]
        for _ in range(chance.randint(1, 3)):
            position = chance.randrange(len(items))
            items[position] = damaged(items[position], chance)
        data = bytearray(events(*items))
        if chance.random() < 0.2:
            data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            answer = read(wire, bytes(data))
        except Interrupted, Reported:
            continue
        assert msgspec.json.decode(msgspec.json.encode(answer), type=type(answer)) == answer
        assert sent_back(wire, answer)
        replies += 1
    assert replies > 100


WHOLE = {
    "chat": {
        "choices": [{"message": {"content": "hi", "tool_calls": [part("a", X)]}}],
        "usage": {"prompt_tokens": 5},
    },
    "responses": {
        "object": "response",
        "output": [
            {"type": "message", "content": [{"type": "output_text", "text": "hi"}]},
            {"type": "function_call", "name": "a", "arguments": X},
        ],
        "usage": {"input_tokens": 5},
    },
    "anthropic": {
        "type": "message",
        "content": [
            {"type": "text", "text": "hi"},
            {"type": "tool_use", "name": "a", "input": {"x": 1}},
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 5},
    },
}


def test_an_answer_that_is_not_streamed(wire):
    data = json.dumps(WHOLE[wire], indent=1).encode()
    answer = read(wire, b"\n  \n", data[:9], data[9:])
    assert (answer.blocks[0], answer.usage.input) == (Text("hi"), 5)
    assert calls_in(answer) == [("a", {"x": 1})]
    with pytest.raises(Interrupted):
        read(wire, data[:-3])


USAGE = {"prompt_tokens": 10, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 4}}


@pytest.mark.parametrize(
    "event",
    [
        {"choices": None, "usage": USAGE},
        {"choices": [{"delta": None, "usage": USAGE}]},
        {"x_groq": {"usage": USAGE}},
        {"usage": USAGE | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 4}},
        {"usage": USAGE | {"completion_tokens": 1, "total_tokens": 13}},
    ],
)
def test_usage_in_odd_places(event):
    data = events(delta("stop", content="hi"), event, {"usage": {"prompt_tokens": 0}})
    assert read("chat", data).usage == Usage(10, 3, 4)


def test_done_without_a_finish_reason_needs_whole_calls():
    done = b"data: [DONE]\n\n"
    assert read("chat", events(delta(content="hi")), done).stop == "done"
    for broken in (delta(), delta(tool_calls=[part("a", '{"x":')])):
        with pytest.raises(Interrupted):
            read("chat", events(broken), done)


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
def test_a_finish_reason_that_means_failure(reason):
    with pytest.raises(Interrupted):
        read("chat", events(delta(reason, content="hi")), b"data: [DONE]\n\n")


def test_a_later_plain_stop_does_not_hide_a_cut():
    data = events(delta("length", tool_calls=[part("a", X)]), delta("stop"))
    assert (read("chat", data).stop, read("chat", data).blocks) == ("length", ())


@pytest.mark.parametrize("line", [b'error: {"code":400,"message":"no"}', b'{"error":"no"}'])
def test_an_error_outside_the_event_format(line):
    with pytest.raises(Reported):
        read("chat", events(delta(content="hi")), line + b"\n\ndata: [DONE]\n\n")


def test_a_character_cut_between_deltas_is_mended():
    data = events(delta(content="a\ud83d"), delta("stop", content="\ude00b\ud800"))
    assert read("chat", data).blocks == (Text("a😀b\ufffd"),)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_returns_in_the_field_it_came_in(field):
    answer = read("chat", events(delta(**{field: "hm"}), delta("stop", content="hi")))
    assert sent_back("chat", answer)[0] == {"role": "assistant", "content": "hi", field: "hm"}


def test_openrouter_gets_its_signed_blocks_back_in_one_piece():
    kind = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "e"}
    details = [
        kind | {"text": "a", "signature": ""},
        kind | {"text": "b"},
        kind | {"signature": "s"},
        sealed,
    ]
    deltas = [delta(reasoning=d.get("text"), reasoning_details=[d]) for d in details]
    answer = read("chat", events(*deltas, delta("stop", content="hi")))
    assert answer.blocks[0].text == "ab"
    whole = kind | {"text": "ab", "signature": "s"}
    assert sent_back("chat", answer)[0]["reasoning_details"] == [whole, sealed]


def test_gemini_gets_its_thought_signature_back():
    extra = {"google": {"thought_signature": "s"}}
    fragments = [part("a", X, id=""), {"extra_content": extra}, part("b", Y, id="")]
    answer = read("chat", events(*(delta(tool_calls=[f]) for f in fragments), delta("stop")))
    made = sent_back("chat", answer)[0]["tool_calls"]
    assert [each.get("extra_content") for each in made] == [extra, None]


def test_content_as_a_list_of_parts():
    parts = [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "hi"}]
    assert [b.text for b in read("chat", events(delta("stop", content=parts))).blocks] == [
        "hm",
        "hi",
    ]


def test_a_responses_message_keeps_its_phase():
    item = {"type": "message", "phase": "commentary", "content": [{"text": "hi"}]}
    data = events(
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"output": []}},
    )
    assert sent_back("responses", read("responses", data))[0]["phase"] == "commentary"


def test_redacted_and_hidden_thinking_return_and_unsigned_thinking_does_not():
    redacted = {"type": "redacted_thinking", "data": "d"}
    hidden = {"type": "thinking", "thinking": "", "signature": "s"}
    text = {"type": "text", "text": "hi"}
    content = [redacted, hidden, {"type": "thinking", "thinking": "hm"}, text]
    answer = read("anthropic", json.dumps(WHOLE["anthropic"] | {"content": content}).encode())
    assert sum(isinstance(block, Reasoning) for block in answer.blocks) == 3
    assert sent_back("anthropic", answer)[0]["content"] == [redacted, hidden, text]


@pytest.mark.parametrize("reason", [b"pause_turn", b"schema_enforcement_failed"])
def test_an_anthropic_stop_reason_that_means_unfinished(reason):
    whole = b"".join(encode_stream("anthropic", reply("Half of")))
    with pytest.raises(Interrupted):
        read("anthropic", whole.replace(b"end_turn", reason))
