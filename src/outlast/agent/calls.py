"""Takes a call from wherever it stands to its result: intent before effect, result before model."""

import asyncio
import contextlib
import logging
from typing import TYPE_CHECKING, Any

import msgspec

from outlast.agent import recovery
from outlast.agent.context import as_message, clip
from outlast.agent.interruption import Interruption
from outlast.agent.state import PendingCall
from outlast.errors import HostUnavailable, OutlastError, StorageError, ToolError
from outlast.faults import fault_point
from outlast.journal.events import Delivered, Intent, Kind, Parked, Queued, Result, Withdrawn
from outlast.tools import registry
from outlast.tools.base import LIMIT_BYTES, Call, Outcome, Tool, Unknowable

if TYPE_CHECKING:
    from outlast.agent.session import Session

MOST_AT_ONCE = 16
_CANCELLABLE: tuple[Kind, ...] = ("read", "repeatable", "wait", "remote")
_ADOPTABLE: tuple[Kind, ...] = ("read", "check", "command", "wait")
_CONFINED: tuple[Kind, ...] = ("file", "command", "check", "remote", "repeatable")
_NOT_RUN = "Not run: the user interrupted the turn."

log = logging.getLogger(__name__)


async def run_next_calls(session: Session) -> None:
    """The next call in order, together with the parallel ones right after it."""
    waiting = session.state.runnable_calls()
    batch = []
    for pending in waiting[:MOST_AT_ONCE]:
        tool = await _tool_for(session, pending)
        if tool is None or not tool.parallel:
            break
        batch.append(pending)
    if len(batch) > 1:
        await asyncio.gather(*(run_call(session, pending) for pending in batch))
    else:
        await run_call(session, waiting[0])


async def _tool_for(session: Session, pending: PendingCall) -> Tool[Any, Any] | None:
    """A call under way needs no configuration to be collected, nor one that is being closed."""
    name = pending.request.name
    if (pending.intent or session.state.interrupting) and (tool := registry.built_in(name)):
        return tool
    return (await registry.tools_of(session)).get(name)


def reclaim_calls(session: Session) -> None:
    for pending in session.state.calls.values():
        tool = pending.intent and not pending.parked and registry.built_in(pending.intent.tool)
        if tool:
            call = session.calls[pending.request.id] = Call(session, pending)
            tool.reclaim(call, _stored_plan(tool, pending))


async def run_call(session: Session, pending: PendingCall) -> None:
    if pending.request.id not in session.state.calls:
        return  # resolved by a person meanwhile
    call = session.calls.setdefault(pending.request.id, Call(session, pending))
    try:
        outcome = await _carry_out(call)
    except Interruption:
        outcome = _cut_short(call)
    except Unknowable as evidence:
        outcome = _park(call, str(evidence))
    except OutlastError as error:
        if isinstance(error, HostUnavailable) and pending.intent and not call.untouched:
            outcome = _park(call, f"It may have run, or still be running. {error}")
        else:
            outcome = Outcome(str(error), failed=True)
    except Exception as error:  # the model or a person hears of it, and the session lives
        log.exception("Call %s failed", call.key)
        outcome = _after_fault(call, error)
    if outcome is not None and call.id in session.state.calls:
        record_result(session, pending, outcome)
    del session.calls[call.id]
    call.resources.close()


def record_result(session: Session, pending: PendingCall, outcome: Outcome) -> None:
    text = clip(session.redact(outcome.text), 2 * LIMIT_BYTES).encode(errors="replace").decode()
    if session.state.created.role == "guest" and (inbox := session.state.inbox):
        # A guest makes no model requests here, so its mail rides on its results.
        text = "\n\n".join([text, *(_for_guest(mail) for mail in inbox.values())])
        session.record(Delivered(tuple(inbox)))
    if pending.resolved and pending.resolved.choice == "retry":
        text = f"[An earlier attempt was lost in a crash, and the user chose to repeat it.]\n{text}"
    session.record(
        Result(
            pending.request.id,
            pending.request.name,
            text,
            outcome.failed,
            outcome.images,
            outcome.seen,
            session.redact(outcome.diff),
            outcome.exit_code,
            outcome.detail,
        )
    )


def _for_guest(mail: Queued) -> str:
    label = "The user, through Outlast: " if mail.sender == "user" else ""
    return label + as_message(mail).text


async def _carry_out(call: Call) -> Outcome | None:
    """None: the call is parked."""
    session, pending = call.session, call.pending
    if pending.parked:
        return Outcome(f"Interrupted, with its outcome unknown. {pending.parked.evidence}", True)
    name, intent = pending.request.name, pending.intent
    tool = await _tool_for(session, pending)
    if tool is None:
        if intent:
            return _park(call, f"It had started, and the tool {name} is no longer available.")
        known = ", ".join(session.tools or ())
        raise ToolError(f"There is no tool called {name!r}. Use one of: {known}.")
    if intent:
        plan = _stored_plan(tool, pending)
        evidence = await tool.examine(call, plan)
        call.action = recovery.decide(intent.kind, False, evidence.finding)
        if call.action == "park":
            return _park(call, evidence.text or "It was sent, and no answer was recorded.")
        if call.action == "repeat":
            with session.interruptible():
                await _intend(call, tool, plan, pending.attempt + 1)
        if call.action != "run":
            return await _perform(call, tool, plan)
        if intent.kind == "file":  # others may now write first, which is no conflict with its plan
            session.record(Withdrawn(call.id))
        call.resources.close()
    call.untouched = True
    with session.interruptible(on_hold=intent is None):  # a hold lets what was intended finish
        await registry.tools_of(session)
        await session.await_key()  # without it, the key could not be redacted from output
        plan = await _prepare(call, tool)
    call.untouched = False
    await _intend(call, tool, plan, pending.attempt)
    return await _perform(call, tool, plan)


async def _prepare(call: Call, tool: Tool[Any, Any]) -> Any:
    """A disk that fails the journal too is waited for: it is nothing that the model can mend."""
    session, journal = call.session, call.session.journal
    arguments = tool.parse(call.pending.request.arguments)
    while True:
        mode = session.settings.sandbox
        try:
            plan = await tool.prepare(call, arguments)
            # The sandbox may have changed while it waited for the lease or for an approval.
            if mode == session.settings.sandbox or tool.kind_of(plan) not in _CONFINED:
                return plan
        except OSError, StorageError:
            with contextlib.suppress(StorageError):
                await journal.commit(patient=False)
            if not journal.trouble:
                raise
        call.resources.close()
        await journal.commit()


async def _intend(call: Call, tool: Tool[Any, Any], plan: object, attempt: int) -> None:
    kind = tool.kind_of(plan)
    stored = msgspec.to_builtins(plan) if tool.plan else None
    call.session.record(Intent(call.id, tool.name, kind, stored, attempt))
    # These kinds have no outside effect, so their intent can share the result's commit.
    if kind not in ("read", "journal"):
        await call.session.journal.commit()


async def _perform(call: Call, tool: Tool[Any, Any], plan: object) -> Outcome:
    session, kind = call.session, tool.kind_of(plan)
    fault_point(f"call.{kind}.before")
    if kind not in _ADOPTABLE:
        call.resources.enter_context(session.runtime.mid_step())
    if kind in _CANCELLABLE:
        with session.interruptible():
            outcome = await tool.perform(call, plan)
    else:
        outcome = await tool.perform(call, plan)
    fault_point(f"call.{kind}.after")
    return outcome


def _stored_plan(tool: Tool[Any, Any], pending: PendingCall) -> Any:
    assert pending.intent is not None
    if tool.plan is None:
        return tool.parse(pending.request.arguments)
    return msgspec.convert(pending.intent.plan, tool.plan)


def _park(call: Call, evidence: str) -> Outcome | None:
    if call.session.state.interrupting or call.pending.cancelled:
        return Outcome(f"Interrupted, with its outcome unknown. {evidence}", failed=True)
    call.session.record(Parked(call.id, call.pending.request.name, evidence))
    return None


def _cut_short(call: Call) -> Outcome | None:
    if not (call.session.state.interrupting or call.pending.cancelled):
        return None  # held: it runs when the session resumes
    intent = call.pending.intent
    if call.untouched or intent is None:
        return Outcome(_NOT_RUN, failed=True)
    if intent.kind in ("remote", "repeatable"):
        return Outcome("Interrupted by the user. It may or may not have taken effect.", True)
    return Outcome("Interrupted by the user.", failed=True)


def _after_fault(call: Call, error: Exception) -> Outcome | None:
    intent = call.pending.intent
    if call.untouched or intent is None or intent.kind in ("read", "wait", "check"):
        return Outcome(f"The call failed: {error!r}. Try another way.", failed=True)
    return _park(call, f"Outlast failed during it: {error!r}. See {call.session.home.host_log}.")
