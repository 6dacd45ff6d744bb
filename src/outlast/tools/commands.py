"""What the tools that run commands share: starting one, adopting it, telling how it ended."""

import asyncio
import codecs
import os
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING

from outlast.agent.interruption import Interruption
from outlast.agent.recovery import Finding
from outlast.errors import OutlastError, ToolError, UsageError
from outlast.journal.events import Started
from outlast.process import spool
from outlast.process.records import Exit, Launch, State
from outlast.tools.base import LIMIT_BYTES, LIMIT_LINES, Call, Evidence, Outcome, Unknowable

if TYPE_CHECKING:
    from outlast.agent.session import Session

LIVE_EVERY_S = 0.1
LIVE_BYTES = 8_000
# Nobody is there to page through output or to edit a message.
UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
_FINDINGS: dict[State, Finding] = {
    "unclaimed": "unstarted",
    "running": "running",
    "exited": "finished",
    "lost": "lost",
}


def launch_for(call: Call, argv: Sequence[str], timeout_s: float | None) -> Launch:
    """Not yet confined. It holds secrets to redact, so it is never stored."""
    session = call.session
    if not os.path.isdir(session.root):
        raise ToolError(f"The workspace {session.root} was moved or deleted. Tell the user.")
    env = session.env | UNATTENDED | {"PWD": session.root, "OUTLAST_CALL": call.key}
    redact = session.redactions
    return Launch(call.key, session.id, argv, session.root, env, timeout_s, redact=redact)


async def examine(call: Call, label: str) -> Evidence:
    state = await call.session.runtime.keeper.examine(call.key)
    return Evidence(_FINDINGS[state], _lost(call, label) if state == "lost" else "")


async def examine_in_workspace(call: Call, label: str) -> Evidence:
    evidence = await examine(call, label)
    if evidence.finding == "lost":  # whatever it changed is still this call's
        note = await call.session.runtime.sandboxes.settle(call.session, call.key)
        await _record_changes(call)
        return Evidence("lost", f"{_lost(call, label)}\n{note}".strip())
    return evidence


async def run_to_exit(call: Call, launch: Launch | None, label: str) -> Exit:
    """Start the command, or with no launch adopt it. An interrupt ends its tree."""
    session, keeper = call.session, call.session.runtime.keeper
    live = _LiveOutput(call)
    try:
        with session.interruptible():
            ending = await (keeper.run(launch) if launch else keeper.wait(call.key))
    except Interruption:
        if await keeper.examine(call.key) == "unclaimed":
            call.untouched = True
            raise
        await end_tree(session, call.key)
        ending = await keeper.wait(call.key)
    finally:
        live.stop()
    if ending is None:
        raise Unknowable(_lost(call, label))
    return ending


async def end_tree(session: Session, process: str) -> None:
    hold = session.state.hold
    await session.runtime.keeper.end(process, force=bool(hold and hold.force))


async def run_in_workspace(call: Call, label: str, *, keep: bool = False) -> Outcome:
    """For a command that was prepared under the lease: run or adopt it, and record its changes."""
    session, sandboxes = call.session, call.session.runtime.sandboxes
    try:
        ending = await run_to_exit(call, call.prepared, label)
    except Unknowable as lost:
        note = await sandboxes.settle(session, call.key)
        await _record_changes(call)
        raise Unknowable(f"{lost}\n{note}".strip()) from None
    note = await sandboxes.settle(session, call.key, goes_on=ending.leftovers and not ending.ended)
    notes = [note, await _record_changes(call)]
    if ending.leftovers and not ending.ended:
        job = start_job(call, label, leftovers=True)
        notes.append(f"It left processes running, which are now job {job.id}.")
        keep = True
    return outcome_of(call, ending, notes, keep=keep)


async def _record_changes(call: Call) -> str:
    try:
        return await call.session.workspace.end_command(call)
    except (OutlastError, OSError) as error:  # the command ran, so its result stands
        return f"What it changed could not be recorded, so `undo` does not cover it: {error}"


def start_job(call: Call, label: str, *, leftovers: bool = False, agent: bool = False) -> Started:
    session = call.session
    # What a command printed before it left processes behind is in its own result.
    offset = spool.size(session.home, call.key) if leftovers else 0
    detail = {"process": call.key, "leftovers": leftovers, "offset": offset, "agent": agent}
    return session.record(Started(f"j{session.state.jobs_started + 1}", "job", label, detail))


def drop_once_stored(call: Call, *, keep_output: bool) -> None:
    """Without its claim a command would run again, so the claim goes only after the result."""
    session, process = call.session, call.key

    def drop() -> None:
        if call.id not in session.state.calls:
            session.journal.after_commit(lambda: session.runtime.keeper.drop(process, keep_output))

    call.on_result(drop)


def outcome_of(
    call: Call, ending: Exit, notes: Sequence[str] = (), *, keep: bool = False
) -> Outcome:
    """With `keep`, the spool is left for somebody else."""
    session = call.session
    output = spool.summarize(session.home, call.key, LIMIT_BYTES, LIMIT_LINES)
    if not keep:
        drop_once_stored(call, keep_output=output.dropped_bytes > 0)
    code = exit_code(ending)
    denial = _denial(call, output.text, code)
    is_altered = ending.redacted and session.state.created.role == "exec"  # its bytes may be data
    altered = "Its output is altered: it held a secret, which is now [redacted]." * is_altered
    note = "\n".join(filter(None, [describe_loss(ending), altered, denial, *notes]))
    lines = [output.text.rstrip("\n") or "(no output)"]
    if output.dropped_bytes:
        lines.append(f"[{output.total_bytes} bytes in all. More of it is in {output.path}]")
    if code or ending.ended:
        lines.append(f"[{describe_exit(ending)}]")
    lines.append(note)
    if ending.start_error or ending.timed_out or ending.ended:
        note = f"{describe_exit(ending)}\n{note}".strip()
    return Outcome(
        "\n".join(filter(None, lines)),
        failed=code != 0,
        exit_code=code,
        detail={"process": call.key, "duration_s": round(ending.duration_s, 3), "note": note},
    )


def _denial(call: Call, output: str, code: int) -> str:
    session = call.session
    if code and session.state.created.role == "exec":
        output += spool.summarize(
            session.home, call.key, LIMIT_BYTES, LIMIT_LINES, stream="err"
        ).text
    try:
        return session.runtime.sandboxes.explain(session, output, code)
    except UsageError as error:  # a configuration that broke meanwhile must not cost the result
        return str(error)


def exit_code(ending: Exit) -> int:
    """As a shell, or `timeout`, would give it."""
    if ending.start_error:
        return 127
    if ending.timed_out:
        return 124
    return 128 + ending.signal if ending.signal else ending.code or 0


def describe_exit(ending: Exit) -> str:
    if ending.start_error:
        return f"Could not start: {ending.start_error}"
    if ending.timed_out:
        return (
            f"Timed out after {ending.duration_s:.0f} s, and was ended. "
            "Give a longer timeout, or run it in the background"
        )
    if ending.ended:
        return "Interrupted: it was ended before it finished"
    if ending.signal:
        return f"Killed by signal {ending.signal} ({signal.strsignal(ending.signal)})"
    return f"Exit code {ending.code}"


def describe_loss(ending: Exit) -> str:
    if not ending.unstored_bytes:
        return ""
    return f"The last {ending.unstored_bytes:,} bytes of its output were lost to a full disk."


def _lost(call: Call, label: str) -> str:
    output = spool.summarize(call.session.home, call.key, 2_000, 30).text.strip()
    printed = f"Its output until then:\n{output}" if output else "No output of it was recorded."
    return (
        f"The command `{label[:500]}` was started, but it is gone and left no exit record, as "
        f"after a power cut or a kill of its wrapper. {printed}"
    )


class _LiveOutput:
    """Passes a slow command's output to whoever is watching. A quick one costs a timer."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._offset = 0
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._wait()

    def stop(self) -> None:
        self._timer.cancel()

    def _wait(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(LIVE_EVERY_S, self._pass_on)

    def _pass_on(self) -> None:
        call, session = self._call, self._call.session
        if session.runtime.is_watched(session.id):
            newest = max(self._offset, spool.size(session.home, call.key) - LIVE_BYTES)
            data, end = spool.read(session.home, call.key, newest, LIVE_BYTES)
            if data:
                text = ("\n…\n" if newest > self._offset else "") + self._decode(data)
                self._offset, call.shown = end, (call.shown + text)[-LIVE_BYTES:]
                session.show("output", text, call.id)
        self._wait()
