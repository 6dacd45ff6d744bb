"""Whether a session may make another model request. Each function gives the reason why not."""

from typing import TYPE_CHECKING

from outlast.team import children

if TYPE_CHECKING:
    from outlast.agent.session import Session


def out_of_steps(session: Session) -> str:
    limit = session.settings.step_limit
    if limit is None or session.state.steps < limit:
        return ""
    return _reached(session, f"{limit} steps", "--max-steps N")


def out_of_money(session: Session) -> str:
    for payer in children.lineage(session):
        limit_usd = payer.settings.cost_limit_usd
        if limit_usd is not None and (payer.state.cost_usd or 0) >= limit_usd:
            if payer is not session:
                return f"{payer.name} reached its limit of ${limit_usd:g}."
            return _reached(session, f"${limit_usd:g}", "--max-cost USD")
    return ""


def _reached(session: Session, limit: str, option: str) -> str:
    if session.state.created.role == "delegate":
        way_on = "Mail from its parent gives it what the parent has left"
    else:
        way_on = f"`outlast resume {session.name} {option}` allows more"
    return f"It reached its limit of {limit}. {way_on}."
