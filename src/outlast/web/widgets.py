"""Small pieces that every view uses, and the words for times, money and states."""

import os
import time
from urllib.parse import quote

from outlast.display import inert
from outlast.web.board import Json
from outlast.web.nodes import Child, Node, does, h

_ICONS = {
    "overview": "M3 3h4v4H3zM9 3h4v4H9zM3 9h4v4H3zM9 9h4v4H9z",
    "timeline": "M2 4h6M6 8h8M4 12h6",
    "terminal": "M3 4.5l3.5 3.5L3 11.5M8.5 12H13",
    "plus": "M8 3v10M3 8h10",
    "folder": "M2 4.5v7a1 1 0 0 0 1 1h10a1 1 0 0 0 1-1V6a1 1 0 0 0-1-1H8L6.5 3.5H3a1 1 0 0 0-1 1z",
    "chevron": "M6 4l4 4-4 4",
    "up": "M8 13V3M4 7l4-4 4 4",
    "down": "M8 3v10M4 9l4 4 4-4",
    "mail": "M2.5 4h11v8h-11zM2.5 4.5L8 9l5.5-4.5",
    "shield": "M8 2l5 2v4c0 3-2.2 5-5 6-2.8-1-5-3-5-6V4z",
    "question": "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12zM6.3 6.5a1.7 1.7 0 1 1 1.7 2M8 11v.01",
    "conflict": "M8 2.5l6 10.5H2zM8 7v2.5M8 11.3v.01",
    "pause": "M5.5 3.5v9M10.5 3.5v9",
    "play": "M5 3.5v9l7-4.5z",
    "stop": "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12zM6.5 6.5h3v3h-3zM8 7v2",
    "fork": "M8 13.5V9M8 9L4 5.5v-3M8 9l4-3.5v-3",
    "archive": "M2.5 3h11v3h-11zM3.5 6v7h9V6M6.5 8.5h3",
    "key": "M5 13.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5zM7 9l6-6M11 5l2 2",
    "check": "M3 8.5l3.5 3.5L13 4.5",
    "undo": "M5.5 3L2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H6",
    "link": "M6.5 3.5h-3v9h9v-3M9 3h4v4M13 3L7.5 8.5",
    "bell": "M3.5 11.5h9l-1-2V6.5a3.5 3.5 0 0 0-7 0v3zM7 13.5h2",
    "copy": "M6 6h7v7H6zM10 3.5V3H3v7h.5",
    "light": "M8 10.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5zM8 1.5v1M8 13.5v1M1.5 8h1"
    "M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
    "dark": "M13 9.5A5.5 5.5 0 0 1 6.5 3 5.5 5.5 0 1 0 13 9.5z",
    "auto": "M2.5 3.5h11v7h-11zM6 13h4",
}
_TONES = {"working": "busy", "waiting": "held", "failed": "bad", "parked": "bad", "done": "done"}


def icon(name: str) -> Node:
    return h("svg.icon", h("path", d=_ICONS[name]), viewBox="0 0 16 16", aria_hidden="true")


def button(
    label: str, action: str, style: str = "plain", glyph: str = "", /, **values: object
) -> Node:
    content = glyph and icon(glyph), h("span", label)
    return h(f"button.button.{style}", content, type="button", **does(action, **values))


def submit(label: str, action: str, style: str = "plain", /, **values: object) -> Node:
    """A button that sends its form's fields too."""
    return h(f"button.button.{style}", label, type="submit", **does(action, **values))


def draft_box(name: str, key: str, label: str, rows: int = 1) -> Node:
    """A field whose text is kept until its form is accepted. Enter sends a one-row one."""
    kept = {"data-behaviour": "draft", "data-draft": key, "key": key}
    return h("textarea", name=name, rows=rows, placeholder=label, aria_label=label, **kept)


def empty(glyph: str, heading: str, text: str, *more: Child) -> Node:
    return h("div.empty", h("div.empty-mark", icon(glyph)), h("h2", heading), h("p", text), more)


def problem(text: str) -> Node:
    return h("p.problem", with_code(text), role="alert")


def with_code(text: str) -> list[Node | str]:
    """One of Outlast's own messages, whose backticks mark commands."""
    pieces = inert(text).split("`")
    if len(pieces) % 2 == 0:
        return [inert(text)]
    return [h("code", piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def route(*names: object) -> str:
    return "#/" + "/".join(quote(str(name), safe="") for name in names)


def standing(info: Json) -> tuple[str, str]:
    """A session's state in a word, and the tone that it is drawn in."""
    word = info["state"]
    if word == "idle":
        word = info["outcome"] or word
    if word == "paused" or info["approvals"] or info["needs_key"]:
        return word, "need"
    return word, _TONES.get(word, "rest")


def badge(word: str, tone: str) -> Node:
    return h(f"span.state.tone-{tone}", h("i.dot"), word.capitalize())


def folder_of(info: Json) -> str:
    return str(info["origin"] or info["workspace"])


def from_home(path: str) -> str:
    user = os.path.expanduser("~")
    return "~" + path[len(user) :] if (path + os.sep).startswith(user + os.sep) else path


def short_path(path: str) -> str:
    return inert(from_home(path))


def last_name(path: str) -> str:
    return inert(os.path.basename(path) or path)


def dollars(amount: float | None) -> str:
    if amount is None:
        return ""
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5_400 else f"{seconds / 3_600:.1f} h"


def clock(moment: float, *, seconds: bool = False) -> str:
    local = time.localtime(moment)
    day = "" if local[:3] == time.localtime()[:3] else "%b %d, "
    return time.strftime(f"{day}%H:%M{':%S' if seconds else ''}", local)
