"""Text from users, models and commands, made fit for one line of a listing or for a terminal."""

import json
import re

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


def describe_call(name: str, arguments: str, width: int = 100) -> str:
    try:
        fields = json.loads(arguments)
        main = [fields[key] for key in _MAIN_ARGUMENTS if fields.get(key)]
    except (ValueError, AttributeError, RecursionError):
        main = [arguments]
    words = [" ".join(map(str, value)) if isinstance(value, list) else str(value) for value in main]
    return one_line(" ".join([name, *words]), width)
