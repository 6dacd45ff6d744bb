"""What a person is told on every session that has less than a full sandbox. Light to import."""

UNCONFINED = ("approvals", "off")
_NOTICES = {
    "landlock": (
        "Sandbox: Landlock, the weaker profile. Commands share this machine's localhost, and git "
        "hooks and settings are restored after a command, not protected during it."
    ),
    "approvals": "No sandbox: each new command needs your approval, then has all your rights.",
    "off": "The sandbox is off: commands run with all your rights.",
}


def notice(backend: str) -> str:
    return _NOTICES.get(backend, "")
