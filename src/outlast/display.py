"""Text from users, models and commands, made fit for one line of a listing or for a terminal."""

import json
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONTROL = (
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_MAIN_ARGUMENTS = ("action", "command", "argv", "path", "pattern", "to", "name", "task", "id")


def inert(text: str) -> str:
    """Without whatever could drive a terminal. Newlines and tabs stay."""
    return re.sub(_CONTROL, "", text)


def literal(text: str) -> str:
    """Like `inert`, but nothing is hidden: for what a person is asked to approve."""
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text[: width * 4].split())
    if not line.isprintable():
        line = inert(line)
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe_call(name: str, arguments: str, width: int = 100) -> str:
    try:
        fields = json.loads(arguments)
        main = [fields[key] for key in _MAIN_ARGUMENTS if fields.get(key)]
    except ValueError, AttributeError, RecursionError:
        main = [arguments]
    words = [" ".join(map(str, value)) if isinstance(value, list) else str(value) for value in main]
    return one_line(" ".join([name, *words]), width)


def age(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"


def question(asked: dict[str, Any]) -> str:
    """What an approval would allow, and the call that wants it."""
    wanted = f"{asked['kind']} {literal(asked['subject'])}"
    is_own_action = asked["kind"] == "command" or not asked.get("action")
    return wanted if is_own_action else f"{wanted}, for `{literal(asked['action'])}`"


def remark_on(event: dict[str, Any]) -> tuple[str, str] | None:
    """The style and the words for an event that is one remark."""
    match event["type"]:
        case "asked":
            reason = f" ({one_line(event['reason'], 300)})" if event.get("reason") else ""
            return "yellow", f"Asks to allow {question(event)}{reason}"
        case "decided":
            return "yellow", "Allowed." if event["allow"] else "Denied."
        case "parked":
            return "yellow", f"Parked. {inert(event['evidence'])}"
        case "resolved":
            return "yellow", f"Resolved: {event['choice']}."
        case "held":
            return (
                "yellow",
                f"{event['hold'].capitalize()}. {inert(event.get('reason', ''))}".strip(),
            )
        case "resumed":
            return "dim", "Resumed."
        case "compacted":
            return "dim", "Earlier messages were summarized to fit the model's context."
        case "images_dropped":
            return "yellow", f"Images were removed: {inert(event['reason'])}"
        case "inherited":
            return "dim", f"Forked from {event['source']} with {len(event['messages'])} messages."
        case "mailed" if event["to"] == "user":
            return "yellow", f"To you: {inert(event['text'])}"
        case "noted":
            return "yellow", inert(event["text"])
        case "started":
            return "dim", f"Started {event['kind']} {event['id']}: {one_line(event['label'])}"
        case "turn_ended" if event["outcome"] == "failed":
            return "red", f"Failed: {inert(event.get('text', ''))}"
        case "turn_ended" if event["outcome"] == "interrupted":
            return "yellow", "Interrupted."
    return None


def way_on(info: dict[str, Any]) -> str:
    """Why a session is standing still, and the command that moves it."""
    name = info["name"]
    if info["state"] == "parked" and info["parked"]:
        return (
            f"{name} is parked: {info['detail']}.\n{inert(info['parked'][0]['evidence'])}\n"
            f"  outlast resolve {name} --retry   run it again\n"
            f"  outlast resolve {name} --done    it took effect\n"
            f"  outlast resolve {name} --skip    go on without it"
        )
    if info["state"] == "waiting" and info["approvals"]:
        return (
            f"{name} is waiting for approval of {question(info['approvals'][0])}\n"
            f"Run `outlast approve {name}` or `outlast deny {name}`, then `outlast wait {name}`."
        )
    if info["state"] in ("suspended", "stopped", "archived"):
        return f"{name} is {info['state']}. `outlast resume {name}` lets it go on."
    separator = " " if info["detail"].startswith("for ") else ". "
    return inert(f"{name} is {info['state']}{separator}{info['detail']}")
