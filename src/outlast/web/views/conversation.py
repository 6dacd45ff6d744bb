"""A session's live transcript, and the box that steers it."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from outlast.display import one_line
from outlast.web import needs
from outlast.web.board import Json
from outlast.web.entries import entry_node
from outlast.web.markdown import markdown
from outlast.web.nodes import Child, Node, does, h, keyed, part
from outlast.web.transcript import Transcript
from outlast.web.views.session import SessionView
from outlast.web.widgets import button, draft_box, icon, route, with_code

if TYPE_CHECKING:
    from outlast.web.page import Page

PAGE_EVENTS = 300
# A session that goes on and on sheds its oldest entries, which can be fetched again.
MOST_GROWTH_EVENTS = 1_500


class ConversationView(SessionView):
    def __init__(self, page: Page, session: str, sought: int | None) -> None:
        super().__init__(page, session)
        self._sought = sought  # the event to open at, instead of the end
        self._sought_key = ""
        self._transcript: Transcript | None = None
        self._is_past = False  # what is shown ends long before the session does
        self._kept_events = PAGE_EVENTS
        self._open: set[str] = set()
        self._notice = ""

    async def run(self) -> None:
        await self.until_known()
        self._transcript = Transcript(await self._first_events())
        self._kept_events = max(len(self._transcript.events), PAGE_EVENTS)
        self._seek(self._transcript)
        if self._is_past:
            return
        following = self.board.follow(self.session, self._transcript.last_seq)
        async with contextlib.aclosing(following) as items:
            async for kind, content in items:
                self._take(self._transcript, kind, content)
                self.page.redraw()

    async def _first_events(self) -> list[Json]:
        latest = await self._events_before(None)
        if self._sought is None or not latest or latest[0]["seq"] <= self._sought:
            return latest
        page = await self.board.call("sessions.events", session=self.session, after=self._sought)
        self._is_past = page["after"] < latest[-1]["seq"]
        return [*await self._events_before(self._sought + 1), *page["events"]]

    async def _events_before(self, seq: int | None) -> list[Json]:
        found: list[Json] = await self.board.call(
            "sessions.recent", session=self.session, count=PAGE_EVENTS, before=seq
        )
        return found

    def _seek(self, transcript: Transcript) -> None:
        event = next((each for each in transcript.events if each["seq"] == self._sought), None)
        if event is None:
            self.page.draw()
            return
        self._sought_key = f"call-{event['call']}" if "tool" in event else str(event["seq"])
        self._open.add(self._sought_key)
        self.page.tell("reveal", f"entry-{self._sought_key}", "center")

    def _take(self, transcript: Transcript, kind: str, content: Json) -> None:
        if kind == "event":
            transcript.add(content)
            if len(transcript.events) > self._kept_events + MOST_GROWTH_EVENTS:
                kept = transcript.events[-self._kept_events - MOST_GROWTH_EVENTS // 2 :]
                self._transcript = transcript.with_events(kept)
        elif kind == "live" and content["kind"] == "notice":
            self._notice = content["text"]
        elif kind == "live":
            transcript.add_live(content)
        elif kind == "reconnecting":
            transcript.drop_live_text()

    async def do_earlier(self) -> None:
        if (shown := self._transcript) is None:
            return
        first_seq, first_key = shown.events[0]["seq"], next(iter(shown.entries), "")
        earlier = await self._events_before(first_seq)
        if shown is self._transcript:
            self._transcript = shown.with_events(earlier + shown.events)
            self._kept_events = len(self._transcript.events)
            self.page.tell("reveal", f"entry-{first_key}", "start")

    def do_fold(self, key: str) -> None:
        self._open ^= {key}

    def body(self) -> Child:
        if (transcript := self._transcript) is None:
            return None
        info, events = self.info, transcript.events
        has_earlier = bool(events) and events[0]["type"] != "created"
        on_cards = {str(each["seq"]) for each in (*info["approvals"], *info["parked"])}
        entries = [
            part(
                f"entry:{key}",
                entry_node,
                self.session,
                key,
                entry,
                key in self._open,
                key == self._sought_key,
            )
            for key, entry in transcript.entries.items()
            if self._is_past or key not in on_cards
        ]
        content = (
            has_earlier and button("Show earlier", "earlier", "quiet.wide"),
            keyed("entries", h("div.entries", entries)),
            self._present(transcript, info),
        )
        can_steer = bool(info["model"]) and not self._is_past
        to_end = h("button.to-end", icon("down"), data_behaviour="end", aria_label="Go to the end")
        return (
            h("div.scroller", h("div.transcript", content), data_behaviour="tail"),
            h("div.dock", to_end, can_steer and keyed("composer", _composer(info))),
        )

    def _present(self, transcript: Transcript, info: Json) -> Iterator[Child]:
        if self._is_past:
            yield h("a.button.wide", "Go to the latest", href=route("session", self.session))
            return
        thought, text = transcript.drafts["reasoning"], transcript.drafts["text"]
        waiting = [need for need in needs.of(self.board, info) if need.kind != "mail"]
        yield text and part("draft", _draft, text)
        yield self._notice and h("p.remark.tone-need", h("span", with_code(self._notice)))
        yield info["unread"] and button(
            "Mark its mail as read", "dismiss", "small", "mail", session=self.session
        )
        yield map(needs.card, waiting)
        is_stuck = info["approvals"] or info["needs_key"] or needs.is_asleep(info)
        if info["state"] in ("working", "waiting") and not is_stuck:
            words = f"{info['state'].capitalize()} {info['detail']}"
            words = one_line(thought[-160:], 160) if thought and not text else words
            yield keyed("activity", h("p.activity", h("i.spinner"), h("span", with_code(words))))


def _draft(text: str) -> Node:
    return h("div.reply.draft", markdown(text))


def _composer(info: Json) -> Node:
    name = info["name"]
    label = f"Message {name}, which resumes it"
    if info["state"] in ("working", "waiting", "parked"):
        label = f"Steer {name}: it reads this before its next step"
    elif info["state"] == "idle":
        label = f"Message {name}"
    box = draft_box("text", f"message:{info['id']}", label)
    send = h("button.button.primary", icon("up"), type="submit", aria_label="Send")
    return h("form.composer", box, send, **does("send", session=info["id"]))
