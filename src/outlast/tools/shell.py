"""The `shell` tool."""

from typing import Annotated

from msgspec import Meta

from outlast.errors import ToolError
from outlast.process.records import Launch
from outlast.process.shells import choose_shell
from outlast.tools import commands
from outlast.tools.base import Arguments, Call, Evidence, Outcome, Tool

DEFAULT_TIMEOUT_S = 300
LIMIT_COMMAND_BYTES = 120_000  # Linux refuses one argument of 128 KiB

Timeout = Annotated[float, Meta(description=f"Seconds; default {DEFAULT_TIMEOUT_S}")] | None


class ShellArguments(Arguments):
    command: str
    timeout: Timeout = None
    background: Annotated[bool, Meta(description="Run as a job; you are told when it ends")] = False
    grant: Annotated[str, Meta(description="A blocked path or domain to ask the user for")] = ""
    reason: Annotated[str, Meta(description="Why you need the grant")] = ""


def launch_for(call: Call, args: ShellArguments) -> Launch:
    if not args.command.strip() or "\0" in args.command:
        raise ToolError("The command is empty or holds a NUL. Send the text to run.")
    if len(args.command.encode()) > LIMIT_COMMAND_BYTES:
        raise ToolError("The command is too long. Write it to a file, and run that.")
    if args.timeout is not None and not 0 < args.timeout < float("inf"):
        raise ToolError("timeout is a number of seconds above 0. Leave it out for the default.")
    timeout_s = args.timeout or (None if args.background else DEFAULT_TIMEOUT_S)
    argv = choose_shell(call.session.config.shell, call.session.env).argv(args.command)
    return commands.launch_for(call, argv, timeout_s)


class Shell(Tool[ShellArguments, ShellArguments]):
    name = "shell"
    description = (
        "Run a command in the workspace. Each call is a new shell with no input. Returns its "
        "output (start and end, if long) and any non-zero exit code."
    )
    arguments = ShellArguments
    kind = "command"

    async def prepare(self, call: Call, args: ShellArguments) -> ShellArguments:
        session = call.session
        call.prepared = await session.runtime.sandboxes.confine(
            session,
            launch_for(call, args),
            command=args.command,
            call=call,
            grant=args.grant or None,
            reason=args.reason,
        )
        if args.background:
            await session.workspace.accept()
        else:
            await session.workspace.begin_command(call, args.command)
        await session.runtime.sandboxes.before_start(call, lasting=args.background)
        return args

    async def perform(self, call: Call, plan: ShellArguments) -> Outcome:
        if not plan.background:
            return await commands.run_in_workspace(call, plan.command)
        if call.prepared:
            await call.session.runtime.keeper.start(call.prepared)
        job = commands.start_job(call, plan.command)
        return Outcome(f"Started job {job.id}. You will be told when it ends.")

    def reclaim(self, call: Call, plan: ShellArguments) -> None:
        if not plan.background:
            call.session.workspace.reclaim(call)

    async def examine(self, call: Call, plan: ShellArguments) -> Evidence:
        examine = commands.examine if plan.background else commands.examine_in_workspace
        return await examine(call, plan.command)


TOOL = Shell()
