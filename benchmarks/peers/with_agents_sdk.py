"""The OpenAI Agents SDK, with SQLiteSession and without tracing."""

import asyncio

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from tools import MOST_STEPS, STATE, TASKS, read, shell

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
agent = Agent("coder", model=model, tools=[function_tool(read), function_tool(shell)])


async def run(task):
    session = SQLiteSession(task, f"{STATE}/sessions.db")
    result = Runner.run_streamed(agent, task, session=session, max_turns=MOST_STEPS)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


async def main():
    await asyncio.gather(*map(run, TASKS))


asyncio.run(main())
