import asyncio
import contextlib

import pytest
from msgspec.structs import replace

from outlast.config.schema import Config
from outlast.messages import AssistantMessage, ToolCall, ToolMessage, ToolSpec, UserMessage
from outlast.models.client import ModelClient
from outlast.models.conversation import Conversation
from outlast.models.providers import resolve_endpoint
from outlast.testing import WIRES, ScriptedModel

TOOLS = [ToolSpec("shell", "Run a command.", {"properties": {"command": {"type": "string"}}})]


class Talk:
    """A conversation with a scripted model, and everything that its callbacks were told."""

    def __init__(self, runner, model, wire, changes):
        self.runner, self.model = runner, model
        self.client = ModelClient(backoff_s=(0.001,) * 3)
        self.key, self.env = model.key, {}
        self.history = [UserMessage("task")]
        self.deltas, self.retries = [], []
        self.switch(wire, **changes)

    def switch(self, wire, /, system="Be brief.", **changes):
        """Encodes the history anew, as a restart or a change of model does."""
        endpoint = replace(resolve_endpoint(None, self.model.env(wire), Config()), **changes)
        self.conversation = Conversation(endpoint, system, TOOLS, "session")
        for message in self.history:
            self.conversation.append(message)

    def add(self, *messages):
        for message in messages:
            self.history.append(message)
            self.conversation.append(message)

    def asking(self):
        return self.client.ask(
            self.conversation,
            self.key,
            env=self.env,
            on_delta=lambda *delta: self.deltas.append(delta),
            on_retry=lambda *retry: self.retries.append(retry),
        )

    def ask(self):
        return self.runner.run(self.asking())

    def step(self):
        """Asks, then adds the reply and a result for each of its calls."""
        reply = self.ask()
        calls = [block for block in reply.blocks if isinstance(block, ToolCall)]
        self.add(AssistantMessage(reply.blocks), *(ToolMessage(c.id, "ok") for c in calls))
        return reply

    @property
    def shown(self):
        text = ""
        for kind, delta in self.deltas:
            text = "" if kind == "reset" else text + delta * (kind == "text")
        return text


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def talk_to():
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def start(script, wire="chat", *, server=None, **changes):
            model = stack.enter_context(ScriptedModel(script, **(server or {})))
            talk = Talk(runner, model, wire, changes)
            stack.callback(lambda: runner.run(talk.client.close()))
            return talk

        yield start
