"""Events as lines of text, for `run`'s progress and for `log`."""

from outlast.cli.colour import Painter
from outlast.display import describe_call, inert, literal, remark_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Json = dict[str, Any]

BRIEF_OUTPUT_LINES = 6
BRIEF_DIFF_LINES = 24
BRIEF_LINE_CHARS = 200


class Transcript:
    def __init__(self, paint: Painter, *, full: bool = False, steps: bool = False) -> None:
        self.paint, self.full, self.steps = paint, full, steps
        self._announced: dict[str, str] = {}
        self._last_call: str | None = None

    def lines(self, event: Json, *, with_text: bool = True) -> Iterator[str]:
        paint = self.paint
        match event["type"]:
            case "replied":
                yield from self._reply(event, with_text)
            case "called":
                self._remember(event["request"])
            case "intent":
                yield from self._announce(event["call"])
            case "result":
                yield from self._announce(event["call"])
                self._announced.pop(event["call"], None)
                yield from self._result(event)
            case "queued":
                sender = "notice" if event["sender"] == "runtime" else "you"
                label = f"mail from {event['from_name']}" if "from_name" in event else sender
                yield paint(
                    "bold" if label == "you" else "cyan", f"{label}> {inert(event['text'])}"
                )
            case _:
                if remark := remark_on(event):
                    yield paint(remark[0], remark[1])

    def _reply(self, event: Json, with_text: bool) -> Iterator[str]:
        if self.steps:
            yield self.paint("dim", f"step {event['step']}")
        for block in event["blocks"]:
            if block["type"] == "call":
                self._remember(block)
            elif block["type"] == "text" and with_text and block["text"].strip():
                yield inert(block["text"].strip())
            elif block["type"] == "reasoning" and self.full and block["text"]:
                yield self.paint("dim", inert(block["text"]))

    def _remember(self, call: Json) -> None:
        name, arguments = call["name"], call["arguments"]
        whole = literal(f"{name} {arguments}") if self.full else describe_call(name, arguments, 160)
        self._announced[call["id"]] = whole

    def _announce(self, call: str) -> Iterator[str]:
        if call != self._last_call and call in self._announced:
            self._last_call = call
            yield self.paint("cyan", "• ") + self._announced[call]

    def _result(self, event: Json) -> Iterator[str]:
        failed = event.get("failed", False)
        if diff := event.get("diff"):
            shown = self._abridged(diff.splitlines(), BRIEF_DIFF_LINES)
            yield from ("  " + self.paint.diff_line(line) for line in shown)
        elif self.full or failed or event["tool"] != "read":
            shown = self._abridged(event["text"].splitlines(), BRIEF_OUTPUT_LINES)
            yield from ("  " + self.paint("red" if failed else "dim", line) for line in shown)

    def _abridged(self, lines: list[str], most: int) -> list[str]:
        if self.full:
            return [inert(line) for line in lines]
        if len(lines) > most + 1:
            half = most // 2
            lines = [*lines[:half], f"… {len(lines) - 2 * half} more lines", *lines[-half:]]
        return [inert(line[:BRIEF_LINE_CHARS]) for line in lines]
