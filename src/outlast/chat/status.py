"""The two rows that say what the session is, and what it is doing."""

from typing import Any

from rich.cells import cell_len

from outlast.chat import rows
from outlast.chat.rows import Row

Json = dict[str, Any]

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPIN_S = 0.12
MOST_HELPERS = 5
_SEPARATOR = " · "
_WEAKER = {"off": "no sandbox", "approvals": "no sandbox: asks first", "landlock": "weaker sandbox"}


def status_line(info: Json, width: int) -> Row:
    """In a narrow window the last parts give way, and the sandbox's warning never does."""
    model = info.get("model") or "no model"
    parts = [("cyan", model), _sandbox(info)]
    if tokens := info.get("context_tokens"):
        share = tokens / window if (window := info["context_window"]) else 0
        amount = f"{share:.0%} of {short_count(window)}" if window else short_count(tokens)
        parts.append(("yellow" if share > 0.75 else "dim", f"{amount} context"))
    if info.get("cost_usd") is not None:
        parts.append(("dim", dollars(info["cost_usd"])))
    if running := info.get("running"):
        parts.append(("green", f"{len(running)} running"))
    parts.append(("dim", info.get("name") or "/help"))

    def spare() -> int:
        return width - cell_len(_SEPARATOR.join(text for _, text in parts)) - 2

    if spare() < 0:
        parts[0] = ("cyan", model.rpartition("/")[2].partition(":")[2] or model.rpartition("/")[2])
    while spare() < 0 and len(parts) > 2:
        parts.pop()
    if spare() < 0:
        parts.reverse()
    joined = [each for part in parts for each in (("dim", _SEPARATOR), part)]
    return rows.line(("", "  "), *joined[1:], width=width)


def duration(span_s: float) -> str:
    minutes, seconds = divmod(int(span_s), 60)
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def activity(doing: str, busy_s: float, width: int) -> list[Row]:
    spent = duration(busy_s)
    spinner = SPINNER[int(busy_s / SPIN_S) % len(SPINNER)]
    body = rows.styled(("", doing), ("dim", f" ({spent} · Esc interrupts)"), width=width - 2)
    return rows.marked(body[:3], f"{spinner} ", "cyan")


def helpers(infos: list[Json], width: int) -> list[Row]:
    """The delegates and spawned peers that are at work."""
    busy = [info for info in infos if info["state"] in ("working", "waiting")]
    found = [
        rows.line(("cyan", f"  {info['name']}  "), ("dim", _latest(info)), width=width)
        for info in busy[:MOST_HELPERS]
    ]
    if more := busy[MOST_HELPERS:]:
        found.append(rows.line(("dim", f"  and {len(more)} more")))
    return [[], *found] if found else []


def doing(info: Json) -> str:
    if info["state"] == "working":
        return info["detail"].capitalize() or "Working"
    return f"Waiting {info['detail']}" if info["detail"].startswith("for ") else str(info["detail"])


def standing(info: Json) -> str:
    """For a session that is neither at work nor idle."""
    if info["state"] in ("working", "waiting"):
        return "Not connected. /continue reconnects."
    if info["state"] == "parked":
        return f"Parked: {info['detail']}"
    more = " /continue N gives it N more steps." if "--max-steps" in info["detail"] else ""
    more = " /continue $N gives it N more dollars." if "--max-cost" in info["detail"] else more
    return f"{info['state'].capitalize()}.{more or ' /continue or a message lets it go on.'}"


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.01 or not amount else "<$0.01"


def short_count(count: int) -> str:
    if count >= 999_500:
        return f"{count / 1e6:.3g}M"
    return f"{count / 1e3:.3g}k" if count >= 1_000 else str(count)


def _latest(info: Json) -> str:
    return (info["state"] == "working" and info["last_action"]) or doing(info)


def _sandbox(info: Json) -> tuple[str, str]:
    mode = "plan (read-only)" if info["sandbox"] == "read-only" else info["sandbox"]
    if warning := _WEAKER.get("off" if mode == "off" else info.get("backend", "")):
        return "yellow", f"{warning}, plan" if info["sandbox"] == "read-only" else warning
    return "magenta" if info["sandbox"] == "read-only" else "dim", mode
