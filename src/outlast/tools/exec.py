"""What `outlast exec` runs: a person's own argv, with its two streams kept apart."""

import dataclasses

from msgspec import Struct

from outlast.tools import commands
from outlast.tools.base import Arguments, Call, Evidence, Outcome, Tool

KEPT_BYTES = 256 * 1024 * 1024  # of each stream; beyond it, only the tail


class ExecArguments(Arguments):
    argv: list[str]
    timeout: float | None = None
    stdin: bytes | None = None


class ExecPlan(Struct):
    label: str
    process: str


class Exec(Tool[ExecArguments, ExecPlan]):
    name = "exec"
    description = "Run a program."
    arguments = ExecArguments
    plan = ExecPlan
    kind = "command"

    async def prepare(self, call: Call, args: ExecArguments) -> ExecPlan:
        label = " ".join(args.argv)
        launch = dataclasses.replace(
            commands.launch_for(call, args.argv, args.timeout),
            stdin=args.stdin,
            split_stderr=True,
            head_bytes=KEPT_BYTES,
        )
        call.prepared = await call.session.runtime.sandboxes.confine(
            call.session, launch, command=label, call=call, trusted=True
        )
        await call.session.workspace.begin_command(call, label)
        call.session.runtime.sandboxes.before_start(call)
        return ExecPlan(label, call.key)

    async def perform(self, call: Call, plan: ExecPlan) -> Outcome:
        outcome = await commands.run_in_workspace(call, plan.label, keep=True)
        # A key's output is kept for good, since a repeat must get it again.
        if call.session.state.created.key is None and not call.session.state.running:
            commands.drop_once_stored(call, keep_output=True)
        return outcome

    def reclaim(self, call: Call, plan: ExecPlan) -> None:
        call.session.workspace.reclaim(call)

    async def examine(self, call: Call, plan: ExecPlan) -> Evidence:
        return await commands.examine_in_workspace(call, plan.label)


TOOL = Exec()
