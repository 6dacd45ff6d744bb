"""What waits for a person, and the card that lets them answer it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from outlast.display import inert, literal, one_line
from outlast.web.board import Board, Json
from outlast.web.markdown import markdown
from outlast.web.nodes import Child, Node, Part, does, h, part
from outlast.web.widgets import (
    button,
    draft_box,
    folder_of,
    from_home,
    icon,
    last_name,
    route,
    submit,
    with_code,
)

# Most urgent first, each with its icon.
_KINDS = {
    "approval": "shield",
    "parked": "question",
    "key": "key",
    "paused": "pause",
    "asleep": "play",
    "conflict": "conflict",
    "mail": "mail",
}
_ASKS = {
    "command": "run a command",
    "path": "use a path outside its sandbox",
    "domain": "reach a domain",
    "server": "start an MCP server",
}
_REMEMBERED = ("domain", "server")
# The option that a paused session names, and the field that gives it more.
_ALLOWANCES: dict[str, tuple[str, str, Json]] = {
    "--max-steps": ("steps", "More steps", {"min": 1, "step": 1, "defaultValue": 50}),
    "--max-cost": ("dollars", "More dollars", {"min": 0.01, "step": 0.01, "defaultValue": 1}),
}


class Need(NamedTuple):
    kind: str
    tag: str  # the same for as long as it waits
    session: str
    name: str
    folder: str
    heading: str  # follows the session's name
    summary: str
    content: Any = None

    def notification(self) -> dict[str, str]:
        return {
            "tag": self.tag,
            "heading": f"{self.name} {self.heading}",
            "body": one_line(self.summary, 200),
            "route": route("session", self.session),
        }


def of_all(board: Board) -> list[Need]:
    """A new approval comes after the older ones, so that it takes no place under the pointer."""
    found = {need.tag: need for info in board.sessions.values() for need in of(board, info)}
    return sorted(found.values(), key=_rank)


def _rank(need: Need) -> tuple[int, int]:
    seq = need.content["seq"] if isinstance(need.content, dict) else 0
    return list(_KINDS).index(need.kind), seq


def of(board: Board, info: Json) -> Iterator[Need]:
    """A session's approvals and parked calls include those of its delegates."""
    if info["state"] == "archived":
        return

    def need(kind: str, mark: object, heading: str, summary: str, content: Any = None) -> Need:
        asker = content["session"] if isinstance(content, dict) else info["id"]
        tag, name = f"{kind}:{asker}:{mark}", board.name_of(asker)
        return Need(kind, tag, asker, name, folder_of(info), heading, summary, content)

    for asked in info["approvals"]:
        wish = _ASKS.get(asked["kind"], f"use a {asked['kind']}")
        subject = from_home(asked["subject"]) if asked["kind"] == "path" else asked["subject"]
        yield need("approval", asked["id"], f"asks to {wish}", subject, asked)
    for parked in info["parked"]:
        heading = f"is parked: nobody can tell whether a {parked['tool']} call took effect"
        yield need("parked", parked["seq"], heading, parked["evidence"], parked)
    if info["state"] == "parked" and not info["parked"]:
        yield need("parked", "", "is parked", info["detail"])
    if info["needs_key"]:
        text = f"Keys are never stored, and this one was lost with the host: `{info['needs_key']}`."
        yield need("key", "", "needs its key again", text)
    if info["state"] == "paused":
        yield need("paused", "", "is paused", info["detail"])
    if is_asleep(info) and not info["approvals"]:
        text = (
            "Looking resumes nothing. Resuming it wakes the host, and every such session goes on."
        )
        yield need("asleep", "", "was cut off before it finished", text)
    if paths := info["conflicts"]:
        yield need("conflict", paths[0], "met somebody else's change", ", ".join(paths), paths)
    if mail := info["unread"]:
        yield need("mail", mail[-1]["seq"], "wrote to you", mail[-1]["text"], mail)


def is_asleep(info: Json) -> bool:
    """It has work left, in a host that was started only to look."""
    return bool(info["detail"].startswith("for `outlast resume"))


def limit_met(detail: str) -> str:
    """The option whose limit has paused a session, which resuming alone would only meet again."""
    return next((option for option in _ALLOWANCES if option in detail), "")


def card(need: Need) -> Part:
    return part(need.tag, _card, need)


def _card(need: Need) -> Node:
    name = h("a", need.name, href=route("session", need.session))
    heading = h("h3", name, " ", need.heading), h("span.faint", last_name(need.folder))
    return h(
        f"article.need.need-{need.kind}",
        h("div.need-mark", icon(_KINDS[need.kind])),
        h("div.need-body", h("header", heading), _body(need)),
    )


def _body(need: Need) -> Child:
    session, content = need.session, need.content
    match need.kind:
        case "approval":
            which = {"session": session, "approval": content["id"]}
            allow = "Allow for this project" if content["kind"] in _REMEMBERED else "Allow"
            return (
                h("pre.evidence", literal(need.summary)),
                content.get("action") and h("p.asking", "For ", h("code", content["action"])),
                content.get("reason") and h("p.quiet", inert(content["reason"])),
                _choices(
                    submit(allow, "decide", "primary", allow=True, **which),
                    submit("Deny", "decide", allow=False, **which),
                ),
            )
        case "parked" if content:
            which = {"session": session, "call": content["call"]}
            return h("pre.evidence", inert(need.summary)), _choices(
                submit("It took effect", "resolve", choice="done", **which),
                submit("Run it again", "resolve", choice="retry", **which),
                submit("Go on without it", "resolve", choice="skip", **which),
            )
        case "paused" if option := limit_met(need.summary):
            name, label, bounds = _ALLOWANCES[option]
            field = h("input", type="number", name=name, required=True, **bounds)
            more = (
                h("label.amount", label, field),
                submit("Resume", "allow_more", "primary", session=session),
            )
            return h("p.quiet", need.summary.partition(" `")[0]), h("form.choices", more)
        case "conflict":
            text = "Its write was refused and the other change kept. The model has been told."
            review = h("a.button", "Review its changes", href=route("session", session, "changes"))
            paths = h("pre.evidence", literal("\n".join(content)))
            return paths, h("p.quiet", text), h("div.choices", review)
        case "mail":
            reply = h(
                "form.choices",
                draft_box("text", f"reply:{session}", f"Reply to {need.name}"),
                h("button.button.primary", "Reply", type="submit"),
                button("Dismiss", "dismiss", session=session),
                **does("send", session=session),
            )
            return [markdown(each["text"]) for each in content], reply
    label, action = {"key": ("Supply the key", "supply_key"), "parked": ("Archive", "archive")}.get(
        need.kind, ("Resume", "resume")
    )
    way_on = h("div.choices", button(label, action, session=session))
    return h("p.quiet", with_code(need.summary)), way_on


def _choices(*buttons: Node) -> Node:
    label = "A note for the model (optional)"
    # Enter in a field presses a form's first button. This one, so that it chooses nothing.
    catch = h("button", type="submit", disabled=True, hidden=True)
    note = h("input", name="note", placeholder=label, aria_label=label, autocomplete="off")
    return h("form.choices", catch, buttons, note)
