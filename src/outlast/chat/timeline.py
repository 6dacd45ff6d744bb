"""One session's events and live text, as rows: finished ones to print, and those still changing."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from outlast.chat import attachments, calls, rows
from outlast.chat.rows import Row
from outlast.chat.screen import PROMPT
from outlast.display import counted, literal, one_line, remark_on

if TYPE_CHECKING:
    from outlast.chat.reply import Reply

Json = dict[str, Any]

LIVE_CHARS = 4_000
THOUGHT_ROWS = 2
MOST_LIVE_CALLS = 5
MOST_QUEUED_ROWS = 4
BRIEF_MESSAGE_LINES = 30


class Timeline:
    def __init__(self, emit: Callable[[list[Row]], None], width: Callable[[], int]) -> None:
        self._emit, self._width = emit, width
        self._reply: Reply | None = None
        self._postponed: list[Row] = []  # so that a remark does not land inside a reply
        self._thought = ""
        self._requests: dict[str, Json] = {}
        self._outputs: dict[str, str] = {}  # of the calls that are running
        self._asked: dict[str, Json] = {}
        self.inbox: dict[int, Json] = {}
        self.last_result: tuple[Json, Json] | None = None
        self.last_text = ""

    def apply(self, event: Json) -> None:
        width = self._width()
        match event["type"]:
            case "queued" if event["sender"] == "runtime":
                body = calls.output(calls.screen_lines(event["text"]), "dim", width)
                self._show([rows.line(("dim", "○ notice to the model")), *body])
            case "queued":
                self.inbox[event["seq"]] = event
            case "delivered":
                for seq in event["messages"]:
                    if seq in self.inbox:
                        self._show(_message(self.inbox.pop(seq), width))
            case "replied":
                self._take_reply(event["blocks"])
            case "called":
                self._requests[event["request"]["id"]] = event["request"]
            case "intent":
                self._outputs[event["call"]] = ""
            case "result":
                self._outputs.pop(event["call"], None)
                self.last_result = self._request_of(event), event
                self._requests.pop(event["call"], None)
                self._show(calls.result(*self.last_result, width))
            case "mailed" if event["to"] == "user":
                self.show_mail("Mail to you", event["text"])
            case "asked":
                self._asked[event["id"]] = event
            case "decided":
                self._show(_decision(event, self._asked.pop(event["id"], None), width))
            case "started":
                pass  # its call says so
            case _:
                self._remark(event, width)

    def live(self, kind: str, text: str, call: str | None) -> None:
        if kind == "text":
            self._streaming().feed(text)
            self._thought = ""
        elif kind == "reasoning":
            self._thought = (self._thought + text)[-LIVE_CHARS:]
        elif kind == "output" and call in self._outputs:
            self._outputs[call] = (self._outputs[call] + text)[-LIVE_CHARS:]
        elif kind == "reset":
            self.void()
        elif kind == "notice":
            self._show(rows.wrapped(text, "yellow", self._width()))

    def show_mail(self, title: str, text: str) -> None:
        self._show(_mail(title, text, self._width()))

    def void(self) -> None:
        """Whatever was live will come again from its start."""
        self._thought, self._outputs = "", dict.fromkeys(self._outputs, "")
        if self._reply:
            self._reply.restart()

    def end_reply(self) -> None:
        if self._reply:
            self._emit([*self._reply.take(self._width(), final=True), *self._postponed])
        self._reply, self._postponed, self._thought = None, [], ""

    def live_rows(self, width: int) -> list[Row]:
        found: list[Row] = []
        if self._reply:
            self._emit(self._reply.take(width))
            found += self._reply.tail(width)
        if thought := " ".join(self._thought.split()):
            found += [[], *rows.wrapped(thought, "dim italic", width)[-THOUGHT_ROWS:]]
        for call, output in list(self._outputs.items())[:MOST_LIVE_CALLS]:
            request = self._request_of({"call": call, "tool": "call"})
            found += [[], *calls.heading(request, "dim", width), *calls.live_output(output, width)]
        return found

    def queued_rows(self, width: int) -> list[Row]:
        waiting = list(self.inbox.values())
        found = []
        for event in waiting[:MOST_QUEUED_ROWS]:
            sender = f" from {event['from_name']}" if "from_name" in event else ""
            text = one_line(attachments.separate(event["text"])[0], width)
            found.append(rows.line(("cyan", f"  queued{sender}: "), ("", text), width=width))
        if more := waiting[MOST_QUEUED_ROWS:]:
            found.append(rows.line(("cyan", f"  and {len(more)} more")))
        return found

    def _take_reply(self, blocks: list[Json]) -> None:
        self._requests |= {block["id"]: block for block in blocks if block["type"] == "call"}
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        self.last_text = text or self.last_text
        if text or self._reply:
            self._streaming().settle(text)
        self.end_reply()

    def _streaming(self) -> Reply:
        from outlast.chat.reply import Reply  # slow to import, and not needed for the first frame

        self._reply = self._reply or Reply()
        return self._reply

    def _request_of(self, event: Json) -> Json:
        """A call may be older than the part of the history that is shown."""
        return self._requests.get(event["call"]) or {"name": event["tool"], "arguments": "{}"}

    def _remark(self, event: Json, width: int) -> None:
        if event["type"] == "turn_ended":
            self.end_reply()
        elif event["type"] == "parked":
            self._outputs.pop(event["call"], None)
        if remark := remark_on(event):
            self._show(rows.wrapped(remark[1], remark[0], width))

    def _show(self, block: list[Row]) -> None:
        if self._reply:
            self._postponed += [[], *block]
        else:
            self._emit([[], *block])


def _mail(title: str, text: str, width: int) -> list[Row]:
    return [*rows.wrapped(title, "bold magenta", width, "✉ "), *rows.wrapped(text, "", width, "  ")]


def _message(event: Json, width: int) -> list[Row]:
    if "from_name" in event:
        return _mail(f"Mail from {event['from_name']}", event["text"], width)
    typed, attached = attachments.separate(event["text"])
    lines = typed.split("\n")
    if len(lines) > BRIEF_MESSAGE_LINES + 1:
        lines[BRIEF_MESSAGE_LINES - 5 : -5] = [f"… {len(lines) - BRIEF_MESSAGE_LINES:,} more lines"]
    text = "\n".join(line[:LIVE_CHARS] + "…" * (len(line) > LIVE_CHARS) for line in lines)
    if images := event.get("images"):
        attached.append(counted(len(images), "image"))
    notes = calls.output([f"attached {', '.join(attached)}"], "dim", width) if attached else []
    return [*rows.wrapped(text, "bold", width, PROMPT, "bold cyan"), *notes]


def _decision(event: Json, asked: Json | None, width: int) -> list[Row]:
    verdict = "Always allowed" if event.get("remember") else "Allowed"
    subject = f" {asked['kind']} {one_line(literal(asked['subject']), 200)}" if asked else ""
    text = f"{verdict if event['allow'] else 'Denied'}{subject}\n{event.get('note', '')}"
    return rows.wrapped(text.strip(), "yellow", width)
