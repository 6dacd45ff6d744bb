"""A copy of a session's context, as it stood after a step."""

from outlast.agent.session import Session
from outlast.agent.state import SessionState
from outlast.errors import UsageError
from outlast.journal.events import Delivered, Inherited, Replied

_NOT_YOURS = "This call belongs to the session that you were copied from. You have no result of it."


def inheritance(source: Session, step: int | None = None) -> Inherited:
    state = source.state
    if not state.has_model:
        raise UsageError(f"{source.name} has no conversation to fork.")
    if step is not None:
        if step > state.steps:
            raise UsageError(f"{source.name} has {state.steps} steps. `outlast log` numbers them.")
        state = SessionState(state.created)
        for event in source.journal.history(source.id):
            if state.steps >= step and isinstance(event, (Delivered, Replied)):
                break
            state.apply(event)
    return Inherited(source.id, (*state.context, *state.open_results(_NOT_YOURS)), dict(state.seen))
