"""One model request: deliver the inbox, fit the context, ask, record the reply."""

import os
from typing import TYPE_CHECKING

from outlast.agent import compaction, folders, limits, prompt, requests
from outlast.journal.events import Delivered, Held, ImagesDropped, Replied, TurnEnded
from outlast.messages import AssistantMessage, Reply, Text, ToolCall
from outlast.models.conversation import Conversation
from outlast.models.errors import ContextOverflow, ImageRejected, ModelError, QuotaExhausted

if TYPE_CHECKING:
    from outlast.agent.session import Session

MOST_UNUSABLE_REPLIES = 3  # in a row
MOST_OVERFLOWS = 8  # for one step; each costs a summary
# What the model is told, and what the user is told if that does not help.
_CUT_OFF = (
    "Your reply reached the output limit, and no call in it was run. Go on, in smaller pieces.",
    "The model's replies keep reaching its output limit. Ask for less at a time.",
)
_EMPTY = (
    "Your reply was empty. Go on with the task, or say that it is done.",
    "The model's replies keep coming back empty. Try again, or choose another model.",
)


async def ask(session: Session) -> None:
    if reason := limits.out_of_steps(session) or limits.out_of_money(session):
        session.record(Held("paused", reason))
        return
    try:
        with session.interruptible(on_hold=True):
            await _get_ready(session)
            deliver(session)
            await compaction.fit(session)
            reply = await _request_within_window(session)
    except ModelError as error:
        _give_up(session, error)
    else:
        _record(session, reply)


async def compact_on_request(session: Session) -> None:
    try:
        with session.interruptible(on_hold=True):
            await _get_ready(session)
            await compaction.compact(session)
    except ModelError as error:
        _give_up(session, error)


def deliver(session: Session) -> None:
    if session.state.inbox:
        session.record(Delivered(tuple(session.state.inbox)))


async def _get_ready(session: Session) -> None:
    await session.await_key()
    is_gone = not os.path.isdir(session.root)  # the model could only go round in circles
    if is_gone or not session.state.in_turn or session.prompted_for is not session.settings:
        folders.revalidate(session)
        session.reload_config()
        await prompt.refresh(session)


async def _request_within_window(session: Session) -> Reply:
    overflows = 0
    while True:
        try:
            return await requests.request(session, _conversation(session), streamed=True)
        except ContextOverflow as overflow:
            if (overflows := overflows + 1) > MOST_OVERFLOWS:
                raise ModelError(
                    f"{overflow}\nSummaries did not help. Choose a model with a larger window."
                ) from None
            if overflows > 1 and _has_images(session):  # a compaction cannot shorten those
                session.record(ImagesDropped("there is no room in the model's context window"))
            else:
                await compaction.compact(session, overflow)
        except ImageRejected as error:
            if not _has_images(session):
                raise
            session.record(ImagesDropped(f"the provider rejected an image: {error}"[:300]))


def _has_images(session: Session) -> bool:
    return any(m.images for m in session.state.context if not isinstance(m, AssistantMessage))


def _conversation(session: Session) -> Conversation:
    """The context in the provider's format. Only new messages are encoded."""
    state, endpoint = session.state, session.settings.endpoint
    assert state.prompt is not None and endpoint is not None
    epoch, count = session.encoded
    if session.conversation is None or epoch != state.epoch:
        system, tools = state.prompt.system, list(state.prompt.tools)
        session.conversation, count = Conversation(endpoint, system, tools, session.id), 0
    for message in state.context[count:]:
        session.conversation.append(message)
    session.encoded = (state.epoch, len(state.context))
    return session.conversation


def _record(session: Session, reply: Reply) -> None:
    assert session.conversation is not None
    # The one that was asked: the user may have switched to another since.
    state, endpoint = session.state, session.conversation.endpoint
    cost_usd = requests.charge(session, endpoint, reply.usage)
    session.record(Replied(state.steps + 1, endpoint.model, reply.blocks, reply.usage, cost_usd))
    unusable_before, session.unusable_replies = session.unusable_replies, 0
    if any(isinstance(block, ToolCall) for block in reply.blocks) or state.interrupting:
        return
    text = "".join(block.text for block in reply.blocks if isinstance(block, Text))
    if reply.stop == "refused":
        session.record(TurnEnded("failed", f"The model refused. {text}".strip()))
    elif reply.stop == "length" or not text.strip():
        advice, reason = _CUT_OFF if reply.stop == "length" else _EMPTY
        if unusable_before + 1 < MOST_UNUSABLE_REPLIES:
            session.unusable_replies = unusable_before + 1
            session.notify(advice)
        else:
            session.record(TurnEnded("failed", reason))
    elif not any(mail.sender == "user" for mail in state.inbox.values()):
        session.record(TurnEnded("done", text))


def _give_up(session: Session, error: ModelError) -> None:
    if isinstance(error, QuotaExhausted):
        session.record(Held("paused", f"{error} Then run `outlast resume {session.name}`."))
    else:
        session.record(TurnEnded("failed", str(error)))
