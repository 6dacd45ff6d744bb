"""Starting a command's first process on POSIX."""

import errno
import os
import signal
import sys
from collections.abc import Mapping

from outlast.process.records import Launch
from outlast.sandbox import entry
from outlast.sandbox.gateway import HOLD_FD

assert sys.platform != "win32"

import fcntl  # noqa: E402
import termios  # noqa: E402

# Python ignores these, and exec would pass that on.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ)
# Clear of the descriptors that the sandbox's entry hook sets up.
_ERROR_PIPE_FROM = 64


def start(launch: Launch, env: Mapping[str, str], stdio: tuple[int, int, int] | str) -> int:
    """Returns the pid. `stdio` is three descriptors, or the name of a terminal."""
    if not launch.argv:
        raise ValueError("the command is empty")
    os.chdir(launch.cwd)  # posix_spawn has no way to say it
    try:
        program = _find(launch.argv[0], env)
        if isinstance(stdio, str):
            return _fork(program, launch, env, stdio)
        if launch.entry is None:
            return _spawn(program, list(launch.argv), env, dict(enumerate(stdio)))
        if entry.needs_fork(launch.entry):
            return _fork(program, launch, env, stdio)
        gateway, launcher = entry.join(launch.entry)
        try:
            argv = [*launcher, program, *launch.argv[1:]]
            descriptors = {**dict(enumerate(stdio)), HOLD_FD: gateway.fileno()}
            return _spawn(argv[0], argv, env, descriptors)
        finally:
            gateway.close()
    finally:
        os.chdir("/")


def _spawn(program: str, argv: list[str], env: Mapping[str, str], sources: dict[int, int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, source, number) for number, source in sources.items()]
    return os.posix_spawn(program, argv, env, file_actions=actions, setpgroup=0, setsigdef=_IGNORED)


def _find(name: str, env: Mapping[str, str]) -> str:
    if "/" in name:
        return name
    for folder in env.get("PATH", os.defpath).split(":"):
        candidate = os.path.join(folder, name)
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    raise FileNotFoundError(errno.ENOENT, "command not found", name)


def _fork(
    program: str, launch: Launch, env: Mapping[str, str], stdio: tuple[int, int, int] | str
) -> int:
    failures, low = os.pipe()
    report = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _ERROR_PIPE_FROM)
    os.close(low)
    with open(failures, "rb", buffering=0) as pipe:
        try:
            pid = os.fork()
            if pid == 0:
                try:
                    _prepare_child(stdio)
                    if launch.entry is not None:
                        entry.enter(launch.entry)
                    os.execve(program, list(launch.argv), env)
                except (OSError, ValueError) as error:
                    os.write(report, str(error).encode("utf-8", "replace"))
                finally:
                    os._exit(127)
        finally:
            os.close(report)
        if failure := pipe.read(4096):
            os.waitpid(pid, 0)
            raise OSError(failure.decode("utf-8", "replace"))
    return pid


def _prepare_child(stdio: tuple[int, int, int] | str) -> None:
    signal.set_wakeup_fd(-1)
    if isinstance(stdio, str):
        os.setsid()
        terminal = os.open(stdio, os.O_RDWR)
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        stdio = (terminal, terminal, terminal)
    else:
        os.setpgid(0, 0)
    for number, source in enumerate(stdio):
        os.dup2(source, number)
    for ignored in _IGNORED:
        signal.signal(ignored, signal.SIG_DFL)
