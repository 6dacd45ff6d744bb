"""The `terminal` tool: interactive programs, seen as their rendered screens."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from outlast.agent.interruption import Interruption
from outlast.display import one_line
from outlast.errors import NotFound, ToolError
from outlast.faults import fault_point
from outlast.journal.events import Ended, Kind, SandboxMode, Started
from outlast.process.records import Exit
from outlast.ripgrep import find_ripgrep
from outlast.tools import commands, terminal_watch
from outlast.tools.base import Arguments, Call, Evidence, Outcome, Tool
from outlast.tools.terminal_watch import end as end
from outlast.tools.terminal_watch import process_id
from outlast.tools.terminal_watch import watch as watch

if TYPE_CHECKING:
    from outlast.agent.session import Session

COLUMNS, ROWS = 120, 40
MOST_OPEN = 16
WAIT_S, LONGEST_WAIT_S = 30.0, 3600.0
# Without a pattern, a call returns once output has paused this long, or soon anyway.
QUIET_S, WAIT_QUIET_S, SETTLE_S = 0.3, 2.0, 5.0
_HARMLESS_KEYS = ("ctrl-c", "ctrl-d", "escape")

Action = Literal["open", "type", "keys", "read", "wait", "resize", "close", "list"]


class TerminalArguments(Arguments):
    action: Action
    id: str = ""
    command: Annotated[str, Meta(description="To open; default a shell")] = ""
    text: Annotated[str, Meta(description="To type; end with \\n for Enter")] = ""
    keys: Annotated[tuple[str, ...], Meta(description="After text: Enter, Up, Ctrl-C...")] = ()
    pattern: Annotated[str, Meta(description="Regex to wait for; default: quiet")] = ""
    timeout: float | None = None
    columns: int = COLUMNS
    rows: int = ROWS
    grant: str = ""
    reason: str = ""


class TerminalPlan(Struct):
    action: Action
    id: str
    deadline: float
    awaits: str  # if the terminal ends meanwhile, this call tells the model, and no notice does
    sandbox: SandboxMode = "off"  # that a terminal opens in; the session's may change meanwhile


class Terminal(Tool[TerminalArguments, TerminalPlan]):
    name = "terminal"
    description = (
        "Run an interactive program (REPL, debugger, editor) on a real terminal that stays open. "
        "Each action returns its screen."
    )
    arguments = TerminalArguments
    plan = TerminalPlan
    kind = "wait"

    def kind_of(self, plan: TerminalPlan) -> Kind:
        # After a crash a "wait" is performed again. The keeper types a call's input only once.
        return "command" if plan.action == "open" else "read" if plan.action == "list" else "wait"

    async def prepare(self, call: Call, args: TerminalArguments) -> TerminalPlan:
        session, name = call.session, ""
        if args.timeout is not None and not 0 <= args.timeout <= LONGEST_WAIT_S:
            raise ToolError(f"timeout is a number of seconds up to {LONGEST_WAIT_S:.0f}.")
        if args.pattern:
            await _matches(args.pattern, "")
        if args.action in ("type", "keys") and not (args.text or args.keys):
            raise ToolError("There is nothing to type. Give `text`, `keys` or both.")
        if args.action not in ("type", "keys") and (args.text or args.keys):
            raise ToolError(f"{args.action} types nothing. Use the action `type` for that.")
        mode = session.settings.sandbox
        if args.action == "open":
            name = await _prepare_open(call, args)
        elif args.action != "list":
            name = _chosen(session, args.id)
        if args.text or args.keys:
            await _admit_input(call, name, args)
        default_s = WAIT_S if args.pattern or args.action == "wait" else SETTLE_S
        timeout_s = default_s if args.timeout is None else args.timeout
        return TerminalPlan(args.action, name, time.time() + timeout_s, awaits=name, sandbox=mode)

    async def perform(self, call: Call, plan: TerminalPlan) -> Outcome:
        session, args = call.session, self.parse(call.pending.request.arguments)
        if plan.action == "list":
            lines = [f"{each.id}: {one_line(each.label)}" for each in _open_in(session)]
            return Outcome("\n".join(lines) or "No terminal is open.")
        if plan.action == "open":
            label = args.command or terminal_watch.shell_of(session).name
            size = (args.columns, args.rows)
            await terminal_watch.start(session, plan.id, label, call.prepared, plan.sandbox, *size)
            with contextlib.suppress(Interruption), session.interruptible():
                return await _act(call, plan, args)
            return Outcome(f"Opened terminal {plan.id}.")
        return await _act(call, plan, args)

    async def examine(self, call: Call, plan: TerminalPlan) -> Evidence:
        if plan.action != "open":
            return Evidence("unknown")
        if terminal_watch.was_started(call.session, plan.id):
            return Evidence("running")  # even if it has ended since, and its claim was dropped
        command = self.parse(call.pending.request.arguments).command or "a shell"
        state = await call.session.runtime.keeper.examine(process_id(call.session, plan.id))
        if state == "lost":
            return Evidence("lost", f"A terminal was opened for `{command[:500]}`, and is gone.")
        return Evidence("unstarted" if state == "unclaimed" else "running")


def _open_in(session: Session) -> list[Started]:
    return [each for each in session.state.running.values() if each.kind == "terminal"]


def _chosen(session: Session, given: str) -> str:
    names = [each.id for each in _open_in(session)]
    if not given and len(names) == 1:
        return names[0]
    name = "t" + given.rpartition("-")[2].removeprefix("t")
    if name[1:].isdecimal() and terminal_watch.was_started(session, name):
        return name
    known = ", ".join(names) or "none; use the action `open`"
    raise ToolError(f"There is no terminal {given!r}. Give the `id` of an open one: {known}.")


async def _prepare_open(call: Call, args: TerminalArguments) -> str:
    session, sandboxes = call.session, call.session.runtime.sandboxes
    if len(_open_in(session)) >= MOST_OPEN:
        raise ToolError(f"{MOST_OPEN} terminals are open already. Close one first.")
    earlier = session.journal.read(session=session.id, types=[Started])
    number = 1 + sum(each.kind == "terminal" for each in earlier)
    # A number is also taken by an attempt that was lost in a crash.
    while terminal_watch.was_started(session, name := f"t{number}") or (
        await session.runtime.keeper.examine(process_id(session, name)) != "unclaimed"
    ):
        number += 1
    shell = terminal_watch.shell_of(session)
    argv = shell.argv(args.command) if args.command.strip() else shell.interactive_argv()
    call.prepared = await sandboxes.confine(
        session,
        terminal_watch.launch_for(session, name, argv),
        command=args.command or shell.name,
        call=call,
        grant=args.grant or None,
        reason=args.reason,
        terminal=True,
    )
    await session.workspace.accept()
    await sandboxes.before_start(call, lasting=True)
    return name


async def _admit_input(call: Call, name: str, args: TerminalArguments) -> None:
    session = call.session
    terminal_watch.check_input(session, name)
    is_harmless = not args.text and all(key.lower() in _HARMLESS_KEYS for key in args.keys)
    if session.settings.backend == "approvals" and not is_harmless:
        # With no sandbox, what is typed to a shell is a command like any other.
        typed = " ".join(filter(None, [args.text.strip(), *args.keys]))
        launch = terminal_watch.launch_for(session, name, [])
        await session.runtime.sandboxes.confine(
            session, launch, command=typed or "Enter", reason=f"typed in {name}", call=call
        )
        terminal_watch.check_input(session, name)  # the mode may have changed during the question


async def _act(call: Call, plan: TerminalPlan, args: TerminalArguments) -> Outcome:
    session, ask = call.session, call.session.runtime.keeper.ask_terminal
    process = process_id(session, plan.id)
    try:
        if plan.action in ("type", "keys"):
            fault_point("terminal.type.before")
            await ask("type", id=process, text=args.text, keys=args.keys, once=call.key)
            fault_point("terminal.type.after")
        elif plan.action == "resize":
            await ask("resize_terminal", id=process, columns=args.columns, rows=args.rows)
        elif plan.action == "close":
            await ask("close_terminal", id=process)
        screen, note = await _await_screen(session, plan, args.pattern)
    except NotFound:
        await session.until(lambda: plan.id not in session.state.running)
        ended = session.journal.read(session=session.id, key=f"watch:{plan.id}", types=[Ended])
        unsure = " Your input may not have reached it." if args.text or args.keys else ""
        summary = "".join(f" {each.summary}." for each in ended)
        text = f"Terminal {plan.id} has ended, and its screen is gone.{summary}{unsure}"
        return Outcome(text, failed=plan.action != "close")
    if not screen["running"]:
        await session.until(lambda: plan.id not in session.state.running)
    return _outcome(session, plan, screen, note)


async def _await_screen(
    session: Session, plan: TerminalPlan, pattern: str
) -> tuple[dict[str, Any], str]:
    async def read(after: int | None, quiet_s: float, most_s: float) -> dict[str, Any]:
        timeout_s = max(min(plan.deadline - time.time(), most_s), 0)
        return await session.runtime.keeper.ask_terminal(
            "read_terminal",
            id=process_id(session, plan.id),
            after=after,
            quiet_s=quiet_s,
            timeout_s=timeout_s,
        )

    if not pattern:
        quiet_s = {"read": 0, "wait": WAIT_QUIET_S}.get(plan.action, QUIET_S)
        screen = await read(0 if plan.action == "open" else None, quiet_s, LONGEST_WAIT_S)
        is_busy = not screen["settled"] and quiet_s and screen["output_bytes"]
        return screen, "It is still printing." if is_busy else ""
    screen, is_asking = await read(None, 0, 0), False
    while not await _matches(pattern, screen["fresh"]):
        if not screen["running"] or is_asking or time.time() >= plan.deadline:
            return screen, "The pattern has not appeared since your last input."
        if screen["hides_input"]:  # for good, unless it has yet to read what was just typed
            screen = await read(None, WAIT_QUIET_S / 2, LONGEST_WAIT_S)
            is_asking = screen["hides_input"]
            continue
        await asyncio.sleep(0.05)  # a flood is looked at only so often
        screen = await read(screen["output_bytes"], 0, LONGEST_WAIT_S)
    return screen, ""


async def _matches(pattern: str, text: str) -> bool:
    """By ripgrep, since a pattern can keep Python's own engine, and so the host, busy for years."""
    if "\0" in pattern or len(pattern) > 2000:
        raise ToolError("The pattern holds a NUL or is too long. Wait for something shorter.")
    pipe = asyncio.subprocess.PIPE
    arguments = ["--no-config", "--quiet", "--multiline", "--regexp", pattern, "-"]
    child = await asyncio.create_subprocess_exec(
        find_ripgrep(), *arguments, stdin=pipe, stderr=pipe
    )
    # The last line twice, so that a prompt matches with and without its final space.
    last_line = text.rpartition("\n")[2].rstrip()
    complaint = (await child.communicate(f"{text}\n{last_line}\n".encode()))[1]
    if child.returncode not in (0, 1):
        reason = complaint.decode(errors="replace").strip()
        raise ToolError(f"Nothing was done, as the pattern is not a valid regex: {reason}")
    return child.returncode == 0


def _outcome(session: Session, plan: TerminalPlan, screen: dict[str, Any], note: str) -> Outcome:
    process, code = process_id(session, plan.id), None
    # What scrolled past since the last input would otherwise never be seen.
    above = screen["scrollback"][len(screen["scrollback"]) - screen["fresh_lines_above"] :]
    text = "\n".join([*above, screen["text"]]) if plan.action != "close" else ""
    if not screen["running"]:
        ending = screen["exit"] and Exit.from_fields(screen["exit"])
        state = f"ended. {terminal_watch.describe(ending)}."
        code = commands.exit_code(ending) if ending and not ending.ended else None
    elif screen["hides_input"]:
        state = (
            "is waiting for input that it does not show, such as a password. The user can type "
            f"it, unrecorded, with `outlast term attach {process}`."
        )
    else:
        state = "is open, with its cursor at row {}, column {}.".format(*screen["cursor"])
    lines = [
        text if text.strip() or plan.action == "close" else "(blank screen)",
        f"[{' '.join(filter(None, [f'Terminal {plan.id}', state, note]))}]",
        session.runtime.sandboxes.explain(session, screen["fresh"], code),
    ]
    return Outcome("\n".join(filter(None, lines)), exit_code=code, detail={"terminal": process})


TOOL = Terminal()
