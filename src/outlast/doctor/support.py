"""What each platform offers, and the evidence for it. A test keeps docs/platforms.md the same."""

import sys
from typing import Literal, NamedTuple

Evidence = Literal["tested natively", "tested under Wine", "written but not run", "refused"]
PLATFORMS = ("linux", "darwin", "win32")
CAVEATS = {
    "darwin": "The lines above were tried just now. Outlast's own tests have not run on a Mac.",
    "win32": "The lines above were tried just now. Outlast's own tests have run only under Wine.",
}


class Support(NamedTuple):
    mechanism: str
    evidence: Evidence


def _row(linux: str, macos: str | None, windows: str | None, *, wine: bool = True) -> list[Support]:
    windows_evidence: Evidence = "tested under Wine" if wine else "written but not run"
    return [
        Support(linux, "tested natively"),
        Support(macos, "written but not run") if macos else Support("none", "refused"),
        Support(windows, windows_evidence) if windows else Support("none", "refused"),
    ]


MATRIX = {
    "locks": _row("flock", "flock", "LockFileEx on byte 0"),
    "transport": _row(
        "Unix socket, SO_PEERCRED", "Unix socket, LOCAL_PEERCRED", "named pipe for one user"
    ),
    "detached processes": _row("setsid", "setsid", "hidden console, job breakaway"),
    "durable files": _row(
        "fsync and rename", "F_FULLFSYNC and rename", "FlushFileBuffers and write-through rename"
    ),
    "file identity": _row("device and inode", "inode, F_GETPATH", "file id, final path"),
    "confined file access": _row(
        "openat with O_NOFOLLOW", "openat with O_NOFOLLOW", "pinned folders"
    ),
    "change detection": _row("inotify", "scan", "scan"),
    "shell": _row("bash, else sh", "bash, else sh", "PowerShell 7, else 5.1, else cmd"),
    "process identity": _row(
        "pid, start time, boot id", "pid, start time from libproc", "pid, creation time"
    ),
    "process trees": _row("subreaper", "session, terminal and ancestry", "Job Object"),
    "terminals": _row("pty", "pty", "ConPTY"),
    "terminal resize": _row("TIOCSWINSZ", "TIOCSWINSZ", "ResizePseudoConsole", wine=False),
    "terminal attach": _row("termios", "termios", "console VT modes"),
    "sandbox": _row("bubblewrap, or Landlock by choice", "Seatbelt", None),
    "private loopback": _row("network namespace", None, None),
    "isolated check": _row("overlayfs", None, None),
}


def support_here(capability: str) -> Support | None:
    row = MATRIX.get(capability)
    return row[PLATFORMS.index(sys.platform)] if row else None
