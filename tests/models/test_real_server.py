"""Opt-in: the wires against a real server. docs/models.md says how to run it."""

import asyncio
import os

import pytest

from outlast.messages import (
    AssistantMessage,
    Endpoint,
    Text,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from outlast.models.client import ModelClient
from outlast.models.conversation import Conversation
from outlast.models.errors import ContextOverflow

URL = os.environ.get("OUTLAST_TEST_LLAMA_URL")
pytestmark = pytest.mark.skipif(not URL, reason="OUTLAST_TEST_LLAMA_URL names no llama.cpp server")


def ask(wire, *messages):
    endpoint = Endpoint("llama.cpp:model", wire, URL, max_output_tokens=24)
    tool = ToolSpec("read", "Read a file.", {"properties": {"path": {"type": "string"}}})
    conversation = Conversation(endpoint, "Be brief.", [tool], "test")
    for message in messages:
        conversation.append(message)
    shown = []

    async def asking():
        client = ModelClient(backoff_s=())
        try:
            return await client.ask(conversation, None, env={}, on_delta=lambda *d: shown.append(d))
        finally:
            await client.close()

    return asyncio.run(asking()), "".join(text for kind, text in shown if kind == "text")


def test_a_history_with_a_call_gets_a_streamed_reply(wire):
    reply, shown = ask(
        wire,
        UserMessage("What is in a.txt?"),
        AssistantMessage((Text("I will look."), ToolCall("abc123XYZ", "read", '{"path":"a.txt"}'))),
        ToolMessage("abc123XYZ", "héllo █"),
        UserMessage("Now say hello."),
    )
    assert reply.blocks
    assert shown == "".join(block.text for block in reply.blocks if isinstance(block, Text))
    assert reply.usage.input > 20
    assert reply.usage.output > 0


def test_an_overflow_is_recognised_with_its_limit(wire):
    with pytest.raises(ContextOverflow) as raised:
        ask(wire, UserMessage("word " * 20_000))
    assert raised.value.limit_tokens == 2048
