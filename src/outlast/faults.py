"""Named points at which a test can kill a real process.

With OUTLAST_FAULTS naming a folder, each point reached is appended to `seen` there. A file
`armed` that holds `NAME COUNT` kills the process that makes the COUNT-th pass through NAME, once.
"""

import os

_FOLDER = os.environ.get("OUTLAST_FAULTS")


def fault_point(name: str) -> None:
    if _FOLDER is not None:
        _pass_through(_FOLDER, name)


def _pass_through(folder: str, name: str) -> None:
    seen, armed = os.path.join(folder, "seen"), os.path.join(folder, "armed")
    with open(seen, "a", encoding="utf-8") as log:
        log.write(name + "\n")
    try:
        with open(armed, encoding="utf-8") as file:
            target, count = file.read().split()
        if target != name:
            return
        with open(seen, encoding="utf-8") as log:
            if log.read().split().count(name) < int(count):
                return
        os.replace(armed, os.path.join(folder, "fired"))
    except FileNotFoundError:
        return
    os.kill(os.getpid(), 9)  # SIGKILL; on Windows, TerminateProcess
