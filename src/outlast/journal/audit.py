"""Checks a session's events against the promises, with none of the code that wrote them."""

from collections.abc import Iterable, Iterator

from outlast.journal import events as e
from outlast.messages import ToolCall

_RUN_AGAIN: tuple[e.Kind, ...] = ("read", "repeatable", "check")


def audit(events: Iterable[e.Event]) -> Iterator[str]:
    """A sentence for each event that breaks a promise."""
    calls: dict[str, e.Intent | None] = {}
    parked: set[str] = set()
    inbox: list[int] = []
    running: set[str] = set()
    for event in events:
        fault = ""
        match event:
            case e.Replied():
                fault = "is a reply while a call had no result" if calls else ""
                calls = {block.id: None for block in event.blocks if isinstance(block, ToolCall)}
            case e.Called():
                calls[event.request.id] = None
            case e.Intent() | e.Result() | e.Parked() | e.Resolved() if event.call not in calls:
                fault = "is about a call that was never made, or already has its result"
            case e.Intent():
                earlier, calls[event.call] = calls[event.call], event
                if earlier and earlier.attempt != event.attempt and earlier.kind not in _RUN_AGAIN:
                    fault = "repeats an effect that nobody asked to repeat"
                elif event.call in parked:
                    fault = "acts on a parked call"
            case e.Withdrawn() if event.call in calls:
                calls[event.call] = None
            case e.Result():
                if calls.pop(event.call) is None and not event.failed:
                    fault = "is a result with no intent before it"
                parked.discard(event.call)
            case e.Parked():
                parked.add(event.call)
            case e.Resolved():
                parked.discard(event.call)
                if event.choice == "retry":
                    calls[event.call] = None
            case e.Queued():
                inbox.append(event.seq)
            case e.Delivered():
                if list(event.messages) != inbox[: len(event.messages)]:
                    fault = "delivers messages twice, or out of order"
                del inbox[: len(event.messages)]
            case e.Started():
                fault = f"starts {event.id} twice" if event.id in running else ""
                running.add(event.id)
            case e.Ended():
                fault = "" if event.id in running else f"ends {event.id}, which was not running"
                running.discard(event.id)
        if fault:
            yield f"Event {event.seq} of session {event.session} {fault}."
