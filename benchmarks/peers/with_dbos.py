"""Pydantic AI on DBOS, with each tool a step."""

import asyncio

from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from tools import STATE, TASKS, read, shell


async def drain(_, events):
    """With a handler, the agent streams its replies."""
    async for _ in events:
        pass


DBOS(config={"name": "coder", "system_database_url": f"sqlite:///{STATE}/dbos.db"})
agent = Agent(
    "openai-chat:scripted",
    name="coder",
    tools=[DBOS.step()(read), DBOS.step()(shell)],
    capabilities=[DBOSDurability(event_stream_handler=drain)],
)


@DBOS.workflow()
async def work(task):
    return (await agent.run(task, usage_limits=UsageLimits(request_limit=None))).output


async def run(task):
    with SetWorkflowID(task):
        print(await work(task))


async def main():
    DBOS.launch()
    await asyncio.gather(*map(run, TASKS))


asyncio.run(main())
