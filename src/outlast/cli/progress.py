"""Shows a turn as it happens, and turns how it ended into an exit code."""

import sys

from outlast.cli.colour import Painter
from outlast.cli.options import can_ask, print_json
from outlast.cli.transcript import Transcript
from outlast.client.connection import Connection
from outlast.client.turns import follow_turn
from outlast.display import inert, question, way_on
from outlast.errors import NeedsPerson, NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    Json = dict[str, Any]

EXIT_CODES = {"done": 0, "failed": 1, "interrupted": 130}


class Progress:
    def __init__(self, connection: Connection, *, as_json: bool) -> None:
        self.connection, self.as_json = connection, as_json
        self.paint = Painter(sys.stderr)
        self._own_message: int | None = None
        self._printed_seq = 0
        self._transcript = Transcript(self.paint)
        # On one terminal the answer is seen as it streams, and is not printed a second time.
        self._streams = not as_json and sys.stderr.isatty() and sys.stdout.isatty()
        self._draft = self._streamed = self._detail = ""
        self._mid_line = False
        self._asked: set[int] = set()

    def follow_message(self, sent: Json) -> int:
        """Follow the turn that takes in a message, given the answer to the request that sent it."""
        session, after = sent["session"]["id"], sent["after"]
        self._own_message = message = sent["message"]
        return self.follow(
            follow_turn(self.connection, session, after=after, since=after, message=message)
        )

    def print_rest(self, sent: Json) -> None:
        """As JSON, what `follow_message` had yet to print of a turn that is now over."""
        info = self.connection.call("sessions.info", session=sent["session"]["id"])
        for event in self.connection.history(info["id"], max(self._printed_seq, sent["after"])):
            print_json(event)
            if event["type"] == "turn_ended":
                return
        print_json({"type": "status", **info})

    def follow(self, items: Iterable[tuple[str, Any]]) -> int:
        kind = ""
        content: Any = None
        for kind, content in items:
            if kind == "event":
                self._show_event(content)
            elif kind == "live":
                self._show_live(content)
            elif kind == "reconnecting":
                self._draft = ""
                self.say("The host is gone; reconnecting.")
            elif kind == "status" and not self.attend(content):
                return self.needs_person(content)
        if kind == "event":
            return self._finish(content)
        if content["state"] in ("idle", "stopped", "archived"):
            ending = self.connection.call("sessions.answer", session=content["id"])
            if ending and ending["seq"] > (self._own_message or 0):  # not an earlier answer
                self._show_event(ending)
                return self._finish(ending)
            if content["state"] == "idle" or not self._own_message:
                return 0
        return self.needs_person(content)

    def attend(self, info: Json) -> bool:
        """Show a wait, or ask for an approval. False if that takes a person and there is none."""
        self._show_wait(info)
        return info["state"] != "waiting" or self._answer_approvals(info)

    def say(self, text: str, style: str | None = "dim") -> None:
        if self._mid_line:
            text, self._mid_line = "\n" + text, False
        print(self.paint(style, text), file=sys.stderr, flush=True)

    def _show_event(self, event: Json) -> None:
        if self.as_json:
            self._printed_seq = event["seq"]
            print_json(event)
            return
        with_text = True
        if event["type"] == "replied":
            text = "".join(b["text"] for b in event["blocks"] if b["type"] == "text")
            is_answer = not any(block["type"] == "call" for block in event["blocks"])
            self._streamed = text if self._draft == text else ""
            with_text, self._draft = not is_answer and not self._streamed, ""
        lines = list(self._transcript.lines(event, with_text=with_text))
        if lines and event["seq"] != self._own_message:
            self.say("\n".join(lines), None)

    def _show_live(self, live: Json) -> None:
        if not self._streams or live["kind"] == "reasoning":
            return
        if live["kind"] == "reset":
            if self._draft:
                self.say("That reply broke off; asking again.")
            self._draft = ""
        elif text := inert(live["text"]):
            if live["kind"] == "text":
                self._draft += live["text"]
            sys.stderr.write(self.paint(None if live["kind"] == "text" else "dim", text))
            sys.stderr.flush()
            self._mid_line = not text.endswith("\n")

    def _show_wait(self, info: Json) -> None:
        detail = info["detail"] if info["state"] == "waiting" and not info["approvals"] else ""
        if detail and detail != self._detail and not info["needs_key"]:
            self.say(inert(f"Waiting {detail}" if detail.startswith("for ") else detail), "yellow")
        self._detail = detail

    def _answer_approvals(self, info: Json) -> bool:
        """False if one is pending and there is nobody to ask."""
        for asked in info["approvals"]:
            if not can_ask():
                return False
            if asked["seq"] not in self._asked:
                self._asked.add(asked["seq"])
                self._ask(asked)
        return True

    def _ask(self, asked: Json) -> None:
        self.say(f"Allow {question(asked)}?", "bold")
        sys.stderr.write("[y]es, [a]lways, [n]o, or say what to do instead: ")
        sys.stderr.flush()
        answer = sys.stdin.readline().strip()
        word = answer.lower()
        allow = word in ("y", "yes", "a", "always")
        try:
            self.connection.call(
                "call.decide",
                session=asked["session"],
                approval=asked["id"],
                allow=allow,
                remember=word in ("a", "always"),
                note="" if allow or word in ("n", "no") else answer,
            )
        except NotFound:
            self.say("That was answered elsewhere.")

    def _finish(self, ending: Json) -> int:
        text = ending.get("text", "")
        if self._mid_line:
            print(file=sys.stderr)
        if ending["outcome"] == "done" and not self.as_json and text != self._streamed:
            print(inert(text) if sys.stdout.isatty() else text)
        elif ending["outcome"] == "failed" and self.as_json:
            self.say(inert(text), "red")
        return EXIT_CODES[ending["outcome"]]

    def needs_person(self, info: Json) -> int:
        if self.as_json:
            print_json({"type": "status", **info})
        self.say(way_on(info), "yellow")
        return NeedsPerson.exit_code
