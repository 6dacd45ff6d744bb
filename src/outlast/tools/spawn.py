"""The `spawn` tool."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from outlast.agent import forks
from outlast.journal.events import Configured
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
        if share_usd := (settings.cost_limit_usd or 0) / 2:
            settings = replace(settings, cost_limit_usd=share_usd)
        children.create(parent, args.name, "peer", settings, args.task, context)
        if limit_usd := parent.settings.cost_limit_usd:  # its spending is not charged to the parent
            parent.record(
                Configured(replace(parent.settings, cost_limit_usd=limit_usd - share_usd))
            )
        return args

    async def perform(self, call: Call, plan: SpawnArguments) -> Outcome:
        return Outcome(f"{plan.name} is at work. You hear from it only if it sends you mail.")


TOOL = Spawn()
