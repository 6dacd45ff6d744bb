"""Who did what, and when: a stretch of every session's events as spans, mail and restarts."""

import bisect
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from outlast.display import describe_call, one_line
from outlast.web.board import Json
from outlast.web.widgets import from_home

_KEPT = (
    *("seq", "session", "time", "type", "call", "tool", "kind", "attempt", "failed", "id"),
    *("choice", "sender", "from_session", "to", "after_crash"),
)
_CALL_KINDS = {"command": "command", "check": "command", "file": "write", "remote": "command"}


@dataclass
class Span:
    session: str
    seq: int
    kind: str  # turn, job, wait, or a call: command, write or other
    label: str
    start: float
    end: float | None = None
    failed: bool = False
    repeats: int = 0
    parked: bool = False
    choice: str = ""  # what a person said of it once it was parked


@dataclass
class Mail:
    seq: int
    time: float
    sender: str | None  # None: the user
    recipient: str | None
    text: str


@dataclass
class Restart:
    time: float
    after_crash: bool
    in_flight: list[Span] = field(default_factory=list)


def slimmed(event: Json) -> Json:
    """All that the picture needs of an event. Outputs are large, and many events are held."""
    slim = {name: event[name] for name in _KEPT if name in event}
    slim["text"] = one_line(
        event.get("label") or event.get("subject") or event.get("text", ""), 120
    )
    calls = [event["request"]] if event["type"] == "called" else event.get("blocks", ())
    slim["calls"] = {
        call["id"]: describe_call(call["name"], call["arguments"])
        for call in calls
        if "name" in call
    }
    return slim


class History:
    def __init__(self, events: Iterable[Json]) -> None:
        self.spans: list[Span] = []
        self.mail: list[Mail] = []
        self.restarts: list[Restart] = []
        self._labels: dict[tuple[str, str], str] = {}
        self._open: dict[tuple[str, str, str], Span] = {}
        for index, event in enumerate(events):
            self._add(event, is_first=index == 0)

    def _add(self, event: Json, *, is_first: bool) -> None:
        session, moment, text = event.get("session", ""), event["time"], event["text"]
        self._labels.update({(session, call): label for call, label in event["calls"].items()})
        match event["type"]:
            case "delivered" | "replied":
                self._begin(event, "turn", "", "turn", "At work")
            case "turn_ended":
                for _, what, name in [key for key in self._open if key[0] == session]:
                    if what != "job":  # an interrupt ends a wait with no event of its own
                        self._end(event, what, name)
            case "intent":
                call = self._begin_call(event, _CALL_KINDS.get(event["kind"], "other"))
                call.repeats = event.get("attempt", 0)
            case "result":
                self._finish_call(event)
            case "parked":
                self._begin_call(event, "other").parked = True
                self._begin(event, "wait", event["call"], "wait", "Parked")
            case "resolved":
                self._end(event, "wait", event["call"])
                if parked := self._open.get((session, "call", event["call"])):
                    parked.choice = event["choice"]
            case "asked":
                self._begin(event, "wait", event["id"], "wait", f"Approval: {from_home(text)}")
            case "decided":
                self._end(event, "wait", event["id"])
            case "started":
                self._begin(event, "job", event["id"], "job", f"{event['kind']}: {text}")
            case "ended":
                self._end(event, "job", event["id"])
            case "queued" if event["sender"] != "runtime":
                self.mail.append(
                    Mail(event["seq"], moment, event.get("from_session"), session, text)
                )
            case "mailed" if event["to"] == "user":
                self.mail.append(Mail(event["seq"], moment, session, None, text))
            case "host_started" if event["after_crash"] or not is_first:
                in_flight = [span for (_, what, _), span in self._open.items() if what == "call"]
                self.restarts.append(Restart(moment, event["after_crash"], in_flight))

    def _begin(self, event: Json, what: str, name: str, kind: str, label: str) -> Span:
        """The span that is open under this name, or a new one."""
        key = event["session"], what, name
        if key not in self._open:
            self._open[key] = Span(event["session"], event["seq"], kind, label, event["time"])
            self.spans.append(self._open[key])
        return self._open[key]

    def _begin_call(self, event: Json, kind: str) -> Span:
        label = self._labels.get((event["session"], event["call"]), str(event["tool"]))
        return self._begin(event, "call", event["call"], kind, label)

    def _finish_call(self, event: Json) -> None:
        session, name = event["session"], event["call"]
        is_older = (session, name) not in self._labels and (session, "call", name) not in self._open
        call = self._begin_call(event, "other")
        call.failed = event.get("failed", False)
        self._end(event, "call", name)
        for restart in self.restarts if is_older else ():  # it began before this stretch did
            restart.in_flight.append(call)

    def _end(self, event: Json, what: str, name: str) -> None:
        if span := self._open.pop((event["session"], what, name), None):
            span.end = event["time"]


def fate(call: Span) -> tuple[str, str]:
    """What became of a call that was in flight at a restart, and the tone to say it in."""
    if call.choice == "retry":
        return "Parked, then run again as you chose", "need"
    if call.parked:
        return "Parked, and not run again", "need"
    if call.repeats:
        return "Harmless to repeat, so it was run again", "rest"
    if call.end is None:
        return "Not started again; no result yet", "busy"
    if call.failed:
        return "Not run again; it failed", "rest"
    return "Ran once; its result was collected", "done"


class Scale:
    """Time to a place from 0 to 100. Long gaps shrink, so that a day and a step both show."""

    def __init__(self, moments: Iterable[float]) -> None:
        self._moments = sorted(set(moments))
        gaps = (math.log1p(10 * (b - a)) for a, b in itertools.pairwise(self._moments))
        distances = list(itertools.accumulate(gaps, initial=0.0))
        self._places = [100 * distance / (distances[-1] or 1) for distance in distances]

    def place(self, moment: float) -> float:
        return round(_between(self._moments, self._places, moment), 2)

    def moment(self, place: float) -> float:
        return _between(self._places, self._moments, place)


def _between(known: list[float], wanted: list[float], value: float) -> float:
    index = bisect.bisect_right(known, value)
    if index in (0, len(known)):
        return wanted[min(index, len(known) - 1)]
    share = (value - known[index - 1]) / (known[index] - known[index - 1])
    return wanted[index - 1] + share * (wanted[index] - wanted[index - 1])
