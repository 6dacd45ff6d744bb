"""Turns a session's events and live text into ACP's updates. No I/O."""

import os
from collections.abc import Iterator
from typing import Any

from acp import schema

from outlast.bridges.acp import calls
from outlast.bridges.acp.streaming import AppendOnly
from outlast.display import inert, remark_on

Json = dict[str, Any]
Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.CurrentModeUpdate
    | schema.SessionInfoUpdate
    | schema.UsageUpdate
)

LIVE_OUTPUT_CHARS = 4_000
BEGAN_AGAIN = "\n\n*(That was cut off. The reply begins again.)*\n\n"
# The editor shows these in its own way: as a permission request, or as the prompt's outcome.
_UNREMARKED = ("asked", "decided", "parked", "resolved", "resumed", "started")


def remark(text: str) -> Update:
    """Outlast's own words, as a message apart from the model's."""
    return _chunk("text", f"\n\n{text}\n\n", os.urandom(8).hex())


class Translator:
    def __init__(self, info: Json) -> None:
        self.own_messages: set[int] = set()  # the editor already shows what it sent
        self.kinds: dict[str, schema.ToolKind] = {}  # of the calls that are open
        self._outputs: dict[str, str] = {}  # the end of what each has printed
        self._has_begun = False
        self._root: str = info["workspace"]
        self._mode: str = info["sandbox"]
        self._title = ""
        self._usage: object = None
        self._begin_reply()

    def restart(self) -> None:
        self._outputs.clear()  # the next host sends it again
        for stream in self._streams.values():
            stream.restart()

    def live(self, item: Json) -> Iterator[Update]:
        kind, text = item["kind"], item["text"]
        if kind == "reset":
            self.restart()
        elif kind in self._streams:
            yield from self._stream(kind, *self._streams[kind].add(text))
        elif kind == "notice":
            yield remark(inert(text))
        elif (call := item["call"]) in self.kinds:
            self._outputs[call] = tail = (self._outputs.get(call, "") + text)[-LIVE_OUTPUT_CHARS:]
            yield calls.progress(call, content=[calls.verbatim(tail)])

    def event(self, event: Json, *, is_awaited: bool = False) -> Iterator[Update]:
        """`is_awaited`: a prompt's outcome will say how this turn ended."""
        match event["type"]:
            case "held" if event["hold"] == "archived" and not self._has_begun:
                pass  # the editor opened it, and left without a word
            case "queued":
                self._has_begun = True
                yield from self._message(event)
            case "replied":
                yield from self._reply(event["blocks"])
            case "intent":
                yield calls.progress(event["call"], status="in_progress")
            case "changed" if event.get("call") in self.kinds and event.get("paths"):
                places = [calls.place(event["root"], path) for path in event["paths"]]
                yield calls.progress(event["call"], locations=places)
            case "result":
                self.kinds.pop(event["call"], None)
                self._outputs.pop(event["call"], None)
                yield calls.finish(event, self._root)
            case "turn_ended" if is_awaited:
                self._begin_reply()
            case kind if kind not in _UNREMARKED:
                if kind == "turn_ended":
                    self._begin_reply()
                if words := remark_on(event):
                    yield remark(words[1])

    def status(self, info: Json) -> Iterator[Update]:
        self._root = info["workspace"]
        if info["sandbox"] != self._mode:
            self._mode = info["sandbox"]
            yield schema.CurrentModeUpdate(
                session_update="current_mode_update", current_mode_id=self._mode
            )
        if info["task"] != self._title:
            self._title = info["task"]
            yield schema.SessionInfoUpdate(session_update="session_info_update", title=self._title)
        usage = used, size, cost_usd = (
            info["context_tokens"],
            info["context_window"],
            info["cost_usd"],
        )
        if used and size and usage != self._usage:
            self._usage = usage
            cost = None if cost_usd is None else schema.Cost(amount=cost_usd, currency="USD")
            yield schema.UsageUpdate(session_update="usage_update", used=used, size=size, cost=cost)

    def _begin_reply(self) -> None:
        self._streams = {"reasoning": AppendOnly(), "text": AppendOnly()}
        self._ids = {kind: os.urandom(8).hex() for kind in self._streams}

    def _stream(self, kind: str, text: str, begins_again: bool) -> Iterator[Update]:
        if begins_again:
            yield _chunk(kind, BEGAN_AGAIN, self._ids[kind])
            self._ids[kind] = os.urandom(8).hex()
        if text:
            yield _chunk(kind, text, self._ids[kind])

    def _reply(self, blocks: list[Json]) -> Iterator[Update]:
        for kind, stream in self._streams.items():
            # Stored reasoning is not always the text that was streamed, letter for letter.
            if kind == "text" or stream.is_empty:
                whole = "".join(block["text"] for block in blocks if block["type"] == kind)
                yield from self._stream(kind, *stream.finish(whole))
        self._begin_reply()
        for block in blocks:
            if block["type"] == "call":
                started = calls.start(block, self._root)
                self.kinds[block["id"]] = started.kind or "other"
                yield started

    def _message(self, event: Json) -> Iterator[Update]:
        if event["seq"] in self.own_messages:
            self.own_messages.remove(event["seq"])
        elif event["sender"] == "peer":
            quoted = "\n".join(f"> {line}" for line in inert(event["text"]).splitlines())
            yield remark(f"Mail from {event['from_name']}:\n\n{quoted}")
        elif event["sender"] == "user":
            blocks: list[schema.TextContentBlock | schema.ImageContentBlock]
            blocks = [calls.text_block(event["text"]), *calls.image_blocks(event)]
            for block in blocks:
                yield schema.UserMessageChunk(
                    session_update="user_message_chunk", content=block, message_id=str(event["seq"])
                )


def _chunk(kind: str, text: str, message_id: str) -> Update:
    block = calls.text_block(text)
    if kind == "text":
        return schema.AgentMessageChunk(
            session_update="agent_message_chunk", content=block, message_id=message_id
        )
    return schema.AgentThoughtChunk(
        session_update="agent_thought_chunk", content=block, message_id=message_id
    )
