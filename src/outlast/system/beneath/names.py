import os


def components(relative: str) -> list[str]:
    names = [name for name in relative.replace(os.sep, "/").split("/") if name not in ("", ".")]
    if ".." in names or os.path.splitdrive(relative)[0] or relative.startswith(("/", os.sep)):
        raise ValueError(f"{relative!r} is not a path beneath its root")
    return names
