"""A stretch of a session's events as entries to read: messages, replies, calls and remarks."""

from typing import Literal, NamedTuple

from outlast.display import remark_on
from outlast.web.board import Json

LIVE_OUTPUT_CHARS = 12_000


class Message(NamedTuple):
    seq: int
    event: Json
    delivered: bool = False


class Words(NamedTuple):
    seq: int
    kind: Literal["text", "reasoning"]
    text: str
    step: int | None = None  # of a reply that ends a turn, from which a fork can start


class Call(NamedTuple):
    seq: int
    name: str
    arguments: str
    began: float | None = None
    parked: bool = False
    result: Json | None = None
    output: str = ""  # the latest of it, until there is a result


class Remark(NamedTuple):
    seq: int
    style: str
    text: str


Entry = Message | Words | Call | Remark


class Transcript:
    """Entries are replaced and never changed, so an unchanged one need not be drawn again."""

    def __init__(self, events: list[Json]) -> None:
        self.events: list[Json] = []
        self.entries: dict[str, Entry] = {}
        self.drafts = {"reasoning": "", "text": ""}
        for event in events:
            self.add(event)

    @property
    def last_seq(self) -> int:
        return int(self.events[-1]["seq"]) if self.events else 0

    def with_events(self, events: list[Json]) -> Transcript:
        """A longer or shorter stretch that ends at the same place, with the same live text."""
        other = Transcript(events)
        other.drafts = self.drafts
        for key, entry in self.entries.items():
            if isinstance(entry, Call) and isinstance(kept := other.entries.get(key), Call):
                other.entries[key] = kept._replace(output=entry.output)
        return other

    def add(self, event: Json) -> None:
        self.events.append(event)
        seq = event["seq"]
        match event["type"]:
            case "queued":
                self.entries[str(seq)] = Message(seq, event)
            case "mailed" if event["to"] == "user":
                self.entries[str(seq)] = Message(seq, event, delivered=True)
                return
            case "delivered":
                for key in map(str, event["messages"]):
                    if isinstance(message := self.entries.pop(key, None), Message):
                        self.entries[key] = message._replace(delivered=True)  # where it was read
            case "replied":
                self._add_reply(event)
            case "called":
                self._add_call(seq, event["request"])
            case "intent":
                self._replace_call(
                    event, self._call(event)._replace(began=event["time"], parked=False)
                )
            case "result":
                self._replace_call(event, self._call(event)._replace(result=event, output=""))
            case "parked":
                self._replace_call(event, self._call(event)._replace(parked=True))
            case "turn_ended" | "held":
                self.drop_drafts()
        if remark := remark_on(event):
            self.entries[str(seq)] = Remark(seq, *remark)

    def add_live(self, live: Json) -> None:
        kind, text, key = live["kind"], live["text"], f"call-{live['call']}"
        if kind == "reset":
            self.drop_drafts()
        elif kind in self.drafts:
            self.drafts[kind] += text
        elif isinstance(call := self.entries.get(key), Call) and call.result is None:
            self.entries[key] = call._replace(output=(call.output + text)[-LIVE_OUTPUT_CHARS:])

    def drop_drafts(self) -> None:
        self.drafts = dict.fromkeys(self.drafts, "")

    def drop_live_text(self) -> None:
        """After a reconnection it is sent again from its start."""
        self.drop_drafts()
        for key, entry in self.entries.items():
            if isinstance(entry, Call) and entry.output:
                self.entries[key] = entry._replace(output="")

    def _add_reply(self, event: Json) -> None:
        self.drop_drafts()
        seq, blocks = event["seq"], event["blocks"]
        is_answer = all(block["type"] != "call" for block in blocks)
        for index, block in enumerate(blocks):
            if block["type"] == "call":
                self._add_call(seq, block)
            elif block["text"].strip():
                step = event["step"] if is_answer and index == len(blocks) - 1 else None
                self.entries[f"{seq}-{index}"] = Words(seq, block["type"], block["text"], step)

    def _add_call(self, seq: int, request: Json) -> None:
        self.entries[f"call-{request['id']}"] = Call(seq, request["name"], request["arguments"])

    def _call(self, event: Json) -> Call:
        """One that was asked for before this stretch began has no arguments to show."""
        known = self.entries.get(f"call-{event['call']}")
        return known if isinstance(known, Call) else Call(event["seq"], event["tool"], "{}")

    def _replace_call(self, event: Json, call: Call) -> None:
        self.entries[f"call-{event['call']}"] = call
