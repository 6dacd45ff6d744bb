"""The `spawn` tool."""

from typing import Annotated

from msgspec import Meta

from outlast.agent import forks
from outlast.team import children
from outlast.tools.base import Arguments, Call, Outcome, Tool


class SpawnArguments(Arguments):
    name: str
    task: str
    copy_context: Annotated[bool, Meta(description="Start it with your conversation")] = False


class Spawn(Tool[SpawnArguments, SpawnArguments]):
    name = "spawn"
    description = "Start a named peer agent in this folder. It outlives you; talk to it with send."
    arguments = SpawnArguments
    kind = "journal"

    async def prepare(self, call: Call, args: SpawnArguments) -> SpawnArguments:
        parent = call.session
        settings = await children.settings_for(parent, "", None, None)
        context = forks.inheritance(parent) if args.copy_context else None
        children.create(parent, args.name, "peer", settings, args.task, context)
        return args

    async def perform(self, call: Call, plan: SpawnArguments) -> Outcome:
        return Outcome(f"{plan.name} is at work. You hear from it only if it sends you mail.")


TOOL = Spawn()
