"""The bytes that xterm sends for named keys."""

from outlast.errors import UsageError

_CURSOR_KEYS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_KEYS = {
    "enter": "\r",
    "return": "\r",
    "tab": "\t",
    "shift-tab": "\x1b[Z",
    "space": " ",
    "escape": "\x1b",
    "esc": "\x1b",
    "backspace": "\x7f",
    "ctrl-space": "\0",
    "insert": "\x1b[2~",
    "delete": "\x1b[3~",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    **{f"f{number}": "\x1bO" + letter for number, letter in enumerate("PQRS", 1)},
    **{f"f{n}": f"\x1b[{code}~" for n, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)},
    **{f"ctrl-{chr(code).lower()}": chr(code - 64) for code in range(64, 96)},
}
_SPELLINGS = {"c-": "ctrl-", "control-": "ctrl-", "^": "ctrl-", "m-": "alt-", "arrow": ""}


def encode_key(name: str, application_cursor: bool) -> str:
    if len(name) == 1:
        return name
    key = name.lower().replace("+", "-").replace("_", "-").replace("page-", "page")
    for spelling, meaning in _SPELLINGS.items():
        if key.startswith(spelling):
            key = meaning + key.removeprefix(spelling)
    if key.startswith("alt-"):
        return "\x1b" + encode_key(key.removeprefix("alt-"), application_cursor)
    if key in _CURSOR_KEYS:
        return ("\x1bO" if application_cursor else "\x1b[") + _CURSOR_KEYS[key]
    if key in _KEYS:
        return _KEYS[key]
    raise UsageError(
        f"There is no key called {name!r}, so nothing was typed. Keys are single characters, "
        "Enter, Tab, Escape, Space, Backspace, Delete, Up, Down, Left, Right, Home, End, PageUp, "
        "PageDown, F1 to F12, Ctrl-C and the like, and Alt-X and the like."
    )
