"""Sends a conversation to a session's model, showing the wait and counting the cost."""

import contextlib
from typing import TYPE_CHECKING

from outlast.agent import limits
from outlast.errors import Refused
from outlast.faults import fault_point
from outlast.journal.events import Charged
from outlast.messages import Endpoint, Reply, Usage
from outlast.models import prices
from outlast.models.conversation import Conversation
from outlast.team import children

if TYPE_CHECKING:
    from outlast.agent.session import Session


async def request(session: Session, conversation: Conversation, *, streamed: bool) -> Reply:
    if reason := limits.out_of_money(session):  # one step can be many requests, with summaries
        raise Refused(reason)
    endpoint = conversation.endpoint
    assert endpoint == session.settings.endpoint  # whose key this is, until the next `await`
    key = session.secrets.get(endpoint.key_variable or "")
    await session.journal.commit()  # the model sees nothing that a crash could take back
    retrying = contextlib.ExitStack()

    def on_delta(kind: str, text: str) -> None:
        retrying.close()
        if streamed:
            if kind == "reset":
                session.draft.clear()
            elif kind == "text":
                session.draft.append(text)
            session.show(kind, text)

    def on_retry(reason: str, wait_s: float) -> None:
        retrying.close()
        retrying.enter_context(session.waiting(f"a retry in {wait_s:.0f} s: {reason}"))

    fault_point("model.request.before")
    try:
        with retrying, session.runtime.mid_step():
            reply = await session.runtime.models.ask(
                conversation,
                key,
                env=session.env | session.secrets,
                on_delta=on_delta,
                on_retry=on_retry,
            )
    finally:
        session.draft.clear()
    fault_point("model.request.after")
    return reply


def charge(session: Session, endpoint: Endpoint, usage: Usage) -> float | None:
    """The price of a reply, which also counts towards everyone who delegated the work."""
    cost_usd = prices.cost_usd(endpoint, usage)
    for payer in list(children.lineage(session))[1:]:
        payer.record(Charged(session.id, usage, cost_usd or 0))
    return cost_usd
