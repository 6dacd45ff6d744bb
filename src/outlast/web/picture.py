"""A history as a picture: a lane for each session, with mail and restarts across the lanes."""

from collections import defaultdict
from collections.abc import Iterator

from outlast.web.board import Json
from outlast.web.history import History, Mail, Restart, Scale, Span
from outlast.web.nodes import Node, h, keyed
from outlast.web.widgets import clock, duration, route, standing

FINEST_PLACE = 0.2  # marks that would lie on top of each other are drawn once
_LAYERS = ("turn", "job", "other", "write", "command", "wait")


def picture(history: History, scale: Scale, lanes: list[tuple[Json, int]]) -> Node:
    """The first lane is the user's."""
    rows: dict[str | None, int] = {info["id"]: row for row, (info, _) in enumerate(lanes, 1)}
    rows[None] = 0
    spans = defaultdict(list)
    for span in sorted(history.spans, key=lambda span: _LAYERS.index(span.kind)):
        spans[span.session].append(span)
    drawn = [
        keyed(f"lane:{info['id']}", _lane(info, depth, spans[info["id"]], scale))
        for info, depth in lanes
    ]
    arrows = {
        (each.sender, each.recipient, scale.place(each.time) // FINEST_PLACE): each
        for each in history.mail
        if each.sender in rows and each.recipient in rows
    }
    across = h(
        "div.across",
        [_restart(each, scale) for each in history.restarts],
        [_arrow(each, scale, rows[each.sender], rows[each.recipient]) for each in arrows.values()],
    )
    ticks = [
        h("span", clock(scale.moment(place), seconds=True), style=f"left:{place}%")
        for place in range(0, 101, 25)
    ]
    yours = h("div.lane", h("span.lane-name", h("span", "You")), h("div.track"))
    chart = h(
        "div.chart", h("div.lanes", yours, drawn, keyed("across", across)), h("div.axis", ticks)
    )
    return h("figure.panel.picture", chart, aria_label="Timeline")


def _lane(info: Json, depth: int, spans: list[Span], scale: Scale) -> Node:
    name = h(
        f"a.lane-name.tone-{standing(info)[1]}",
        h("i.dot"),
        h("span", info["name"]),
        href=route("session", info["id"]),
        style=f"--depth:{min(depth, 4)}",
    )
    return h("div.lane", name, h("div.track", _bars(spans, scale)))


def _bars(spans: list[Span], scale: Scale) -> Iterator[Node]:
    taken = set()
    for span in spans:
        left, right = scale.place(span.start), scale.place(span.end) if span.end else 100
        kind = "failed" if span.failed else span.kind
        if (cell := (kind, left // FINEST_PLACE, right // FINEST_PLACE)) in taken:
            continue
        taken.add(cell)
        took = duration(span.end - span.start) if span.end else "still going"
        yield h(
            f"a.span.span-{kind}",
            right - left > 5 and kind not in ("turn", "job") and span.label,
            href=route("session", span.session, "at", span.seq),
            title=f"{span.label}\n{clock(span.start, seconds=True)} · {took}",
            style=f"left:{left}%;width:{right - left:.2f}%",
        )


def _arrow(mail: Mail, scale: Scale, from_row: int, to_row: int) -> Node:
    top, height = min(from_row, to_row), abs(from_row - to_row)
    return h(
        f"a.arrow.{'down' if to_row > from_row else 'up'}.{'peer' if top else 'user'}",
        href=route("session", mail.recipient or mail.sender, "at", mail.seq),
        title=f"{mail.text}\n{clock(mail.time, seconds=True)}",
        style=f"left:{scale.place(mail.time)}%;--top:{top};--height:{height}",
    )


def _restart(restart: Restart, scale: Scale) -> Node:
    kind = "crash" if restart.after_crash else "restart"
    return h(f"div.outage.{kind}", h("span", kind), style=f"left:{scale.place(restart.time)}%")
