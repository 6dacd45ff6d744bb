"""The official SDKs read the scripted model's streams, so they are the real protocols."""

import json

import anthropic
import openai
import pydantic
import pytest

from outlast.messages import Image, UserMessage
from outlast.testing import (
    ScriptedModel,
    Usage,
    call,
    encode_stream,
    quota_exhausted,
    rate_limited,
    reply,
    stream_error,
    think,
)

RICH = reply(
    think("Look first."),
    "Héllo █😀",
    call("shell", command="ls"),
    call("read", path="a"),
    usage=Usage(100, 20, 60),
    chunk_chars=3,
)
CALLS = [("shell", {"command": "ls"}), ("read", {"path": "a"})]
HI = [{"role": "user", "content": "hi"}]


def openai_client(model):
    return openai.OpenAI(base_url=model.base_url, api_key=model.key, max_retries=0)


def anthropic_client(model):
    url = model.env("anthropic")["ANTHROPIC_BASE_URL"]
    return anthropic.Anthropic(base_url=url, api_key=model.key, max_retries=0)


def ask_chat(model, messages=HI):
    options = {"include_usage": True}
    with (
        openai_client(model) as client,
        client.chat.completions.stream(model="m", messages=messages, stream_options=options) as got,
    ):
        return got.get_final_completion()


def ask_responses(model, items=HI):
    with openai_client(model) as client, client.responses.stream(model="m", input=items) as got:
        return got.get_final_response()


def ask_anthropic(model, messages=HI):
    with (
        anthropic_client(model) as client,
        client.messages.stream(model="m", max_tokens=100, messages=messages) as got,
    ):
        return got.get_final_message()


def test_chat():
    with ScriptedModel([RICH]) as model:
        completion = ask_chat(model)
    message = completion.choices[0].message
    assert message.content == "Héllo █😀"
    assert [
        (c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls
    ] == CALLS
    assert completion.choices[0].finish_reason == "tool_calls"
    assert completion.usage.prompt_tokens_details.cached_tokens == 60


def test_responses():
    with ScriptedModel([RICH, "done"]) as model:
        response = ask_responses(model)
        thought, _, *calls = response.output
        assert response.output_text == "Héllo █😀"
        assert thought.summary[0].text == "Look first."
        assert [(c.name, json.loads(c.arguments)) for c in calls] == CALLS
        assert response.usage.input_tokens_details.cached_tokens == 60
        results = [
            {"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls
        ]
        assert ask_responses(model, [*HI, *response.output, *results]).output_text == "done"
        assert model.requests[1].results == ["ok", "ok"]


def test_anthropic():
    with ScriptedModel([RICH, "done"]) as model:
        message = ask_anthropic(model)
        thought, text, *calls = message.content
        assert (thought.thinking, text.text) == ("Look first.", "Héllo █😀")
        assert [(c.name, c.input) for c in calls] == CALLS
        assert (message.usage.input_tokens, message.usage.output_tokens) == (40, 20)
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": "ok"} for c in calls]
        history = [
            *HI,
            {"role": "assistant", "content": message.content},
            {"role": "user", "content": results},
        ]
        assert ask_anthropic(model, history).content[0].text == "done"


@pytest.mark.parametrize(
    ("ask", "scripted", "error"),
    [
        (ask_chat, rate_limited(1), openai.RateLimitError),
        (ask_chat, stream_error("a"), openai.APIError),
        (ask_responses, quota_exhausted(), openai.RateLimitError),
        (ask_anthropic, rate_limited(1), anthropic.RateLimitError),
        (ask_anthropic, stream_error("a"), anthropic.APIStatusError),
    ],
)
def test_errors(ask, scripted, error):
    with ScriptedModel([scripted]) as model, pytest.raises(error):
        ask(model)


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_every_event_fits_the_sdks_own_types(wire):
    kind = {
        "chat": openai.types.chat.ChatCompletionChunk,
        "responses": openai.types.responses.ResponseStreamEvent,
        "anthropic": anthropic.types.RawMessageStreamEvent,
    }[wire]
    adapter = pydantic.TypeAdapter(kind)
    data = [event.partition(b"data: ")[2] for event in encode_stream(wire, RICH)]
    parsed = [adapter.validate_json(d) for d in data if b"[DONE]" not in d and b"ping" not in d]
    assert len(parsed) > 10


def test_our_requests_fit_the_sdks_own_types(talk_to, wire):
    kind = {
        "chat": openai.types.chat.completion_create_params.CompletionCreateParamsStreaming,
        "responses": openai.types.responses.response_create_params.ResponseCreateParamsStreaming,
        "anthropic": anthropic.types.message_create_params.MessageCreateParamsStreaming,
    }[wire]
    talk = talk_to([RICH, "done"], wire, reasoning_effort="high", max_output_tokens=9000)
    talk.add(UserMessage("see", (Image("image/png", "aGk="),)))
    talk.step()
    talk.ask()
    body, adapter = talk.model.requests[1].json, pydantic.TypeAdapter(kind)
    if wire == "chat":
        del body["messages"][3]["reasoning_content"]  # returned only to servers that send it
    # Validation drops the fields that it does not know.
    assert unrolled(adapter.validate_python(body)) == body


def unrolled(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {name: unrolled(item) for name, item in value.items()}
    return value if isinstance(value, str | int | None) else list(map(unrolled, value))
