"""Where things are in a home. Paths are strings: importing pathlib would slow every command."""

import os


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("OUTLAST_HOME") or "~/.outlast"
        self.path = os.path.realpath(os.path.expanduser(chosen))
        self.config = self.join("config.toml")
        self.journal = self.join("journal.db")
        self.journal_mark = self.journal + "-mark"  # see journal/mark.py
        self.host_lock = self.join("host.lock")
        self.host_log = self.join("host.log")
        self.keeper_lock = self.join("keeper.lock")
        self.keeper_log = self.join("keeper.log")
        self.spools = self.join("spools")
        self.objects = self.join("objects")
        # Commands cannot see the home, so the worktrees and caches that they use lie beside it.
        self.work = self.path + "-work"

    def join(self, *names: str) -> str:
        return os.path.join(self.path, *names)
