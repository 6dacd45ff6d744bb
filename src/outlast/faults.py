"""Named points at which a test can kill a real process.

With OUTLAST_FAULTS naming a folder, each point reached is appended to `seen` there. A file
`armed` that holds `NAME COUNT` kills the process that makes the COUNT-th pass through NAME, once;
the name `*` is any point. A third word is the number of another signal to send. With SIGSTOP the
test does the harm itself, and `victim` tells it who stopped where.
"""

import os

_FOLDER = os.environ.get("OUTLAST_FAULTS")
_SIGKILL = 9  # on Windows, TerminateProcess


def fault_point(name: str) -> None:
    if _FOLDER is not None:
        _pass_through(_FOLDER, name)


def _pass_through(folder: str, name: str) -> None:
    seen, armed = os.path.join(folder, "seen"), os.path.join(folder, "armed")
    with open(seen, "a", encoding="utf-8") as log:
        log.write(name + "\n")
    try:
        with open(armed, encoding="utf-8") as file:
            target, count, *signal = file.read().split()
        if target not in (name, "*"):
            return
        with open(seen, encoding="utf-8") as log:
            if sum(target in (each, "*") for each in log.read().split()) < int(count):
                return
        os.replace(armed, os.path.join(folder, "fired"))
    except FileNotFoundError:
        return
    with open(os.path.join(folder, "victim"), "w", encoding="utf-8") as file:
        file.write(f"{os.getpid()} {name}\n")
    os.kill(os.getpid(), int(signal[0]) if signal else _SIGKILL)
