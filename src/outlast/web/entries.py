"""How each entry of a transcript looks."""

import json
from collections.abc import Iterator

from outlast.display import describe_call, inert, literal, one_line
from outlast.web.board import Json
from outlast.web.diffs import count_lines, diff_lines, tally
from outlast.web.markdown import markdown
from outlast.web.nodes import Child, Node, does, h
from outlast.web.transcript import Call, Entry, Message, Remark, Words
from outlast.web.widgets import button, clock, duration, icon, route, with_code

LIMIT_SHOWN_CHARS = 200_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TONES = {"yellow": "need", "red": "bad"}


def entry_node(session: str, key: str, entry: Entry, is_open: bool, is_sought: bool) -> Node:
    match entry:
        case Message():
            node = _message(key, entry, is_open)
        case Words(kind="reasoning"):
            body = is_open and h("div.fold-body.thought", markdown(entry.text))
            node = h("div.fold", _fold(key, is_open, "Thought", one_line(entry.text, 200)), body)
        case Words():
            fork = entry.step and button(
                "Fork from here", "fork", "quiet.small", "fork", session=session, step=entry.step
            )
            node = h("div.reply", markdown(entry.text), fork)
        case Call():
            node = _call(key, entry, is_open)
        case Remark():
            node = h(
                f"p.remark.tone-{_TONES.get(entry.style, 'rest')}", h("span", with_code(entry.text))
            )
    node.attributes.update({"id": f"entry-{key}", "data-sought": is_sought or None})
    return node


def _message(key: str, message: Message, is_open: bool) -> Node:
    event = message.event
    text = _clipped(inert(event["text"]))
    if event["type"] == "mailed":
        heading = h("header", icon("mail"), h("strong", "To you"), h("time", clock(event["time"])))
        return h("div.message.from-peer", heading, markdown(text))
    if event["sender"] == "runtime":
        body = is_open and h("div.fold-body", h("pre", text))
        return h("div.fold", _fold(key, is_open, "Notice", one_line(text, 200)), body)
    sender: Child = h("strong", "You")
    if event["sender"] == "peer":
        name = h(
            "a", event.get("from_name", ""), href=route("session", event.get("from_session", ""))
        )
        sender = icon("mail"), h("strong", "Mail from ", name)
    unread = not message.delivered and h("span.tag", "queued")
    heading = h("header", sender, h("time", clock(event["time"])), unread)
    return h(f"div.message.from-{event['sender']}", heading, h("p.verbatim", text), _images(event))


def _fold(key: str, is_open: bool, name: str, *summary: Child) -> Node:
    first, *rest = summary
    content = icon("chevron"), h("strong", name), h("span.summary", first), rest
    expanded = str(is_open).lower()
    return h(
        "button.fold-head", content, type="button", aria_expanded=expanded, **does("fold", key=key)
    )


def _call(key: str, call: Call, is_open: bool) -> Node:
    summary = h("code", describe_call("", call.arguments, 200))
    head = _fold(key, is_open, one_line(call.name, 60), summary, _outcome(call))
    if is_open:
        return h("div.fold.call", head, h("div.fold-body", _details(call)))
    live = call.output and h("div.fold-body", h("div.live-output", h("pre", inert(call.output))))
    return h("div.fold.call", head, live)


def _outcome(call: Call) -> Child:
    if (result := call.result) is None:
        if call.parked:
            return h("span.outcome.tone-bad", "parked")
        return (
            h("i.spinner", aria_label="running") if call.began else h("span.outcome", "not begun")
        )
    code, took_s = result.get("exit_code"), result["time"] - (call.began or result["time"])
    return (
        result.get("diff") and tally(*count_lines(result["diff"])),
        result.get("failed") and h("span.outcome.tone-bad", f"exit {code}" if code else "failed"),
        took_s >= 0.1 and h("span.outcome", duration(took_s)),
    )


def _details(call: Call) -> Iterator[Child]:
    result = call.result or {}
    if result.get("diff"):
        yield diff_lines(result["diff"])
    else:
        fields = _fields(call.arguments).items()
        pairs = [
            (h("dt", literal(name)), h("dd", _clipped(literal(text)))) for name, text in fields
        ]
        yield pairs and h("dl.arguments", pairs)
    if text := result.get("text", call.output):
        yield h("pre.output", inert(text))
    yield _images(result)


def _fields(arguments: str) -> dict[str, str]:
    try:
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in json.loads(arguments).items()
        }
    except ValueError, AttributeError, RecursionError:
        return {"arguments": arguments}


def _images(event: Json) -> list[Node]:
    return [
        h(
            "img.attached",
            src=f"data:{image['media_type']};base64,{image['base64']}",
            alt="An image",
        )
        for image in event.get("images", ())
        if image["media_type"] in _IMAGE_TYPES
    ]


def _clipped(text: str) -> str:
    if (more := len(text) - LIMIT_SHOWN_CHARS) <= 0:
        return text
    return f"{text[:LIMIT_SHOWN_CHARS]}\n[{more:,} more characters; outlast log shows them]"
