"""What surrounds every view: the sidebar, the state of the line to the host, and toasts."""

from outlast.web.board import Board, Json
from outlast.web.families import by_folder, is_listed
from outlast.web.needs import Need
from outlast.web.nodes import Node, Part, does, h, keyed, part
from outlast.web.view import View
from outlast.web.widgets import button, icon, last_name, route, short_path, standing, with_code

_LINKS = {"live": ("Connected", "done"), "reconnecting": ("Reconnecting", "need")}
MOST_IN_SIDEBAR = 200


def frame(
    board: Board, view: View, needs: list[Need], dialog: Part | None, toast: tuple[str, str] | None
) -> Node:
    main = h("div.stage", _banner(board), keyed(f"view:{view.key}", view.render()))
    return h("div.shell", _sidebar(board, view, needs), main, dialog, _toast(toast))


def _sidebar(board: Board, view: View, needs: list[Need]) -> Node:
    needy = {need.session for need in needs}
    listed = [
        info for info in board.sessions.values() if is_listed(info) and info["role"] != "exec"
    ]
    entries: list[Node | Part] = []
    for folder, members in by_folder(listed[-MOST_IN_SIDEBAR:]):
        entries.append(h("h2", last_name(folder), title=short_path(folder), key=folder))
        for info, depth in members:
            word, tone = standing(info)
            tone = "need" if info["id"] in needy and tone != "bad" else tone
            looks = info["id"], info["name"], word, tone, depth, view.place == info["id"]
            entries.append(part(f"side:{info['id']}", _session_link, *looks))
    terminals = sum(map(_terminals_of, board.sessions.values()))
    return h(
        "aside.sidebar",
        part("navigation", _navigation, view.place, len(needs), terminals),
        keyed("side", h("nav.side-sessions", entries, aria_label="Sessions")),
        part("settings", _settings, board.link),
    )


def _terminals_of(info: Json) -> int:
    return sum(each["kind"] == "terminal" for each in info["running"])


def _navigation(place: str, needs: int, terminals: int) -> Node:
    def link(name: str, glyph: str, address: str, count: Node | int) -> Node:
        current = "page" if place == name.lower() else None
        content = icon(glyph), h("span.label", name), count
        return h("a.side-link", content, href=address, aria_current=current, title=name)

    return h(
        "nav.side-top",
        h("a.brand", h("img", src="static/icon.svg", alt=""), h("span", "Outlast"), href=route()),
        link("Overview", "overview", route(), needs and h("span.count.urgent", str(needs))),
        link("Timeline", "timeline", route("timeline"), 0),
        link(
            "Terminals",
            "terminal",
            route("terminals"),
            terminals and h("span.count", str(terminals)),
        ),
        aria_label="Views",
    )


def _session_link(session: str, name: str, word: str, tone: str, depth: int, here: bool) -> Node:
    return h(
        f"a.side-link.tone-{tone}",
        h("i.dot"),
        h("span.label", name),
        href=route("session", session),
        title=f"{name}: {word}",
        aria_current="page" if here else None,
        style=f"--depth:{min(depth, 4)}",
    )


def _settings(link: str) -> Node:
    word, tone = _LINKS.get(link, ("No host", "bad"))
    themes = {"light": "Light theme", "dark": "Dark theme", "auto": "The system's theme"}
    buttons = [
        h("button", icon(theme), value=theme, title=name, aria_label=name, data_behaviour="theme")
        for theme, name in themes.items()
    ]
    notify = icon("bell"), h("span.label", "Turn on notifications")
    return h(
        "footer.side-bottom",
        h(
            "button.side-link",
            notify,
            data_behaviour="notifications",
            title="Turn on notifications",
        ),
        h("div", h(f"span.state.tone-{tone}", h("i.dot"), word), h("div.themes", buttons)),
    )


def _banner(board: Board) -> Node | None:
    if board.link == "reconnecting":
        text = "Reconnecting to the host. Commands keep running, and nothing is lost."
        return h("div.banner.tone-need", h("i.spinner"), text, role="status")
    if board.link == "stopped":
        cause = h("span", with_code(board.trouble or "The host was stopped."))
        return h("div.banner.tone-bad", cause, button("Start it", "start_host"), role="status")
    return None


def _toast(toast: tuple[str, str] | None) -> Node | None:
    if toast is None:
        return None
    text, tone = toast
    close = h("button", "Dismiss", type="button", **does("hide_toast"))
    mark = icon("check" if tone == "done" else "conflict")
    return h(f"div.toast.tone-{tone}", mark, h("p", with_code(text)), close, role="alert")
