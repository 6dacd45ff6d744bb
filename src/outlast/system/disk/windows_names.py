"""Windows' rules for spelling paths, as pure functions."""

import ntpath

_EXTENDED = "\\\\?\\"
_EXTENDED_SHARE = "\\\\?\\UNC\\"
_DEVICES = frozenset(
    ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"]
    + [port + digit for port in ("COM", "LPT") for digit in "123456789¹²³"]
)
_FORBIDDEN = frozenset('<>"|?*' + "".join(map(chr, range(32))))


def extend(absolute: str) -> str:
    """The prefix that lifts the limit of 260 characters."""
    if absolute.startswith((_EXTENDED, "\\\\.\\")):
        return _EXTENDED + absolute[4:]
    if absolute.startswith("\\\\"):
        return _EXTENDED_SHARE + absolute[2:]
    return _EXTENDED + absolute


def shorten(path: str) -> str:
    if path.upper().startswith(_EXTENDED_SHARE):
        return "\\\\" + path[len(_EXTENDED_SHARE) :]
    if path.startswith(_EXTENDED) and path[5:6] == ":":
        return path[4].upper() + path[5:]
    return path


def refuse_name(path: str) -> str | None:
    path = shorten(path.replace("/", "\\"))
    if path.startswith((_EXTENDED, "\\\\.\\", "\\??\\")):
        return "it is a device path"
    drive, rest = ntpath.splitdrive(path)
    if drive.endswith(":") and not rest.startswith("\\"):
        return f"{drive} without a backslash means a folder that differs between processes"
    for name in rest.split("\\"):
        if ":" in name:
            return f"{name!r} names an alternate data stream"
        if forbidden := _FORBIDDEN.intersection(name):
            return f"Windows does not allow {min(forbidden)!r} in a file name"
        if name.partition(".")[0].rstrip(" ").upper() in _DEVICES:
            return f"{name!r} is the name of a device on Windows"
        if name.endswith((".", " ")) and name not in (".", ".."):
            return f"Windows drops the dot or space at the end of {name!r}"
    return None
