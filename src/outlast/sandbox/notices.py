"""What the model is told of its sandbox, and a person of less than a full one. Light to import."""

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


def for_the_model(backend: str, mode: str) -> str:
    if backend == "off":
        return ""
    if backend == "approvals":
        return "There is no sandbox: the user approves each new command. Keep them simple."
    writes = "" if mode == "read-only" else "the workspace, "
    return (
        f"Commands run in a sandbox. They can write only {writes}$TMPDIR and caches. The user "
        "is asked once for each domain. If something is blocked and needed, repeat the command "
        "with `grant` (one path or domain) and a `reason`; never work around it."
    )
