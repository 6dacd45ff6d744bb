"""Terminals beside tmux, and what the keeper adds to a command: `python benchmarks/terminal.py`.

Both are attached to a pseudo-terminal whose other end is read here, as a window would read it,
and take turns at each measurement. Outlast's programs run in the sandbox. A flood is timed
until its last line is shown; either may skip output that the window is too slow for.
"""

import asyncio
import contextlib
import fcntl
import json
import os
import random
import select
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.machine import COMMAND, Machine, wait_for

from outlast.client.terminals import Terminals
from outlast.home import Home
from outlast.process import spool
from outlast.process.link import KeeperLink
from outlast.process.records import Launch
from outlast.process.shells import choose_shell
from outlast.testing import call

COLUMNS, ROWS = 120, 40
FLOOD_BYTES, OUTPUT_BYTES = 8_000_000, 100_000_000
REPEATS, KEYS, COMMANDS = 5, 500, 300
PATIENCE_S = 60
# Prints each file that is named to it, and then a mark that is new each time.
PRINTER = 'stty -echo; echo READY; while read f n; do cat "$f"; printf "\\033[m\\nEND$n\\n"; done'
ECHOER = "stty raw -echo; echo READY; exec cat"


def measure():
    """Each figure by a name that ends in its unit. Times are medians."""
    if not shutil.which("tmux"):
        raise SystemExit("The terminal's benchmark needs tmux on PATH.")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as undo:
        figures = asyncio.run(_keeper_alone(Path(folder) / "alone"))
        machine = Machine(Path(folder))
        undo.callback(machine.close)
        machine.env |= {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/tmux"]
        _run(machine, [*tmux, "new-session", "-d", "cat"])
        undo.callback(_run, machine, [*tmux, "kill-server"])
        openers = {"": [*COMMAND, "term", "new", "--"], "tmux_": [*tmux, "new-session"]}
        figures |= _throughput(machine, openers) | _echo(machine, openers)
        figures |= _term_commands(machine, tmux) | _large_output(machine)
    return {name: round(value, 3) for name, value in figures.items()}


class Window:
    def __init__(self, machine, argv):
        self._outer, inner = os.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        stdio = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
        self._process = subprocess.Popen(
            argv, cwd=machine.project, env=machine.env, start_new_session=True, **stdio
        )
        os.close(inner)
        self.time_until(b"", b"READY")

    def time_until(self, typed, shown):
        began, seen = time.perf_counter(), b""
        os.write(self._outer, typed)
        while shown not in seen:
            assert select.select([self._outer], [], [], PATIENCE_S)[0], seen
            seen = seen[-len(shown) :] + os.read(self._outer, 65536)
        return time.perf_counter() - began

    def drain(self):
        while select.select([self._outer], [], [], 0.05)[0]:
            os.read(self._outer, 65536)

    def close(self):
        self._process.terminate()
        os.close(self._outer)
        self._process.wait()


@contextlib.contextmanager
def _windows(machine, openers, script):
    windows = {who: Window(machine, [*argv, "sh", "-c", script]) for who, argv in openers.items()}
    yield windows
    for window in windows.values():
        window.close()


def _floods():
    """A build's log, the same in colour, and a program that redraws parts of its screen."""
    chance = random.Random(1)
    words = ["compiling", "src/parser.rs", "warning:", "ok", "128", "naïve", "=>", "test_merge"]
    lines = [chance.choices(words, k=chance.randint(2, 12)) for _ in range(2000)]
    plain = [" ".join(line) + "\n" for line in lines]
    coloured = [
        " ".join(f"\x1b[{chance.randint(31, 36)}m{word}\x1b[0m" for word in line) + "\n"
        for line in lines
    ]
    redrawn = [f"\x1b[{chance.randint(1, 30)};1H{line[:-1]}\x1b[K" for line in coloured]
    for kind, pieces in {"text": plain, "colour": coloured, "redraw": redrawn}.items():
        block = "".join(pieces).encode()
        yield kind, block * (FLOOD_BYTES // len(block))


def _throughput(machine, openers):
    figures = {}
    for kind, data in _floods():
        path = machine.write(kind, data)
        rates = {who: [] for who in openers}
        with _windows(machine, openers, PRINTER) as windows:
            for mark in "ABCDEFGH"[:REPEATS]:
                for who, window in windows.items():
                    typed, shown = f"{kind} {mark * 4}\r".encode(), (mark * 4).encode()
                    rates[who].append(len(data) / 1e6 / window.time_until(typed, shown))
                    window.drain()
        figures |= {f"{who}{kind}_mb_per_s": statistics.median(rates[who]) for who in openers}
        path.unlink()
    return figures


def _echo(machine, openers):
    times = {who: [] for who in openers}
    with _windows(machine, openers, ECHOER) as windows:
        for window in windows.values():
            window.drain()
        for number in range(KEYS):
            key = b"xyz"[number % 3 :][:1]
            for who, window in windows.items():
                times[who].append(window.time_until(key, key) * 1000)
                time.sleep(0.002)  # each key finds everything asleep, as a person's does
    return {f"{who}echo_ms": statistics.median(times[who]) for who in openers}


def _term_commands(machine, tmux):
    times, terminals = {}, Terminals(machine.home)

    def timed(name, argv):
        began = time.perf_counter()
        printed = _run(machine, argv)
        times.setdefault(f"{name}_ms", []).append((time.perf_counter() - began) * 1000)
        return printed

    for _ in range(REPEATS):
        timed("bare_python", [sys.executable, "-c", ""])
        ours = timed("term_new", [*COMMAND, "term", "new", "-d", "--", "cat"]).strip()
        timed("tmux_new", [*tmux, "new-session", "-d", "-s", "theirs", "cat"])
        actions = {
            "ls": (["ls"], ["list-sessions"]),
            "send": (["send", ours, "hello"], ["send-keys", "-t", "theirs", "hello", "Enter"]),
            "resize": (["resize", ours, "90", "30"], ["resize-window", "-t", "theirs", "-x", "90"]),
            "read": (["read", ours], ["capture-pane", "-pt", "theirs"]),
            "kill": (["kill", ours], ["kill-session", "-t", "theirs"]),
        }
        for name, (our_words, their_words) in actions.items():
            timed(f"term_{name}", [*COMMAND, "term", *our_words])
            timed(f"tmux_{name}", [*tmux, *their_words])
        left = terminals.read(ours)
        assert (left["text"], left["columns"], left["running"]) == ("hello\nhello", 90, False)
    return {name: statistics.median(each) for name, each in times.items()}


def _large_output(machine):
    """To a model, which gets its head and tail; through `exec`, whole; and through a bare pipe."""
    script = f"yes 'a line of output' | head -c {OUTPUT_BYTES}"
    arrivals = []

    def answer(request):
        arrivals.append(time.perf_counter())
        return call("shell", command=script) if request.step < REPEATS else "Done."

    def piped_ms(argv):
        began, count = time.perf_counter(), 0
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(argv, cwd=machine.project, env=machine.env, **options) as process:
            while data := process.stdout.read(65536):
                count += len(data)
        assert (count, process.returncode) == (OUTPUT_BYTES, 0)
        return (time.perf_counter() - began) * 1000

    model = machine.model(answer)
    machine.outlast("run", "print a lot")
    assert all(f"{OUTPUT_BYTES} bytes in all" in each for each in model.requests[-1].results)
    steps = [(arrivals[step + 1] - arrivals[step]) * 1000 for step in range(REPEATS)]
    pipes = {"exec": [*COMMAND, "exec", "--"], "bare_pipe": []}
    return {"shell_100mb_ms": statistics.median(steps)} | {
        f"{name}_100mb_ms": statistics.median(
            piped_ms([*words, "sh", "-c", script]) for _ in range(3)
        )
        for name, words in pipes.items()
    }


async def _keeper_alone(folder):
    """With this process in the host's place: from its request for `echo x` to the exit."""
    home, env = Home(folder), dict(os.environ)
    argv = choose_shell(None, env).argv("echo x")
    link, kept, bare = KeeperLink(home, lambda keys: None), [], []
    began = time.perf_counter()
    try:
        for number in range(COMMANDS):
            launch = Launch(f"c{number}", "owner", argv, str(folder), env, timeout_s=PATIENCE_S)
            ending = await link.run(launch)
            kept.append((time.perf_counter() - began) * 1000)
            assert (ending.code, spool.read(home, launch.id, 0, 9)[0]) == (0, b"x\n")
            link.drop(launch.id)
            bare.append(_bare_spawn_ms(argv, env))
            began = time.perf_counter()
        keeper = psutil.Process(wait_for(lambda: link.pid))
        memory = [each.memory_full_info() for each in (keeper, *keeper.children())]
    finally:
        await link.close(stop_keeper=True)
    return {
        "keeper_cold_command_ms": kept[0],
        "keeper_command_ms": statistics.median(kept),
        "bare_spawn_ms": statistics.median(bare),
        "keeper_and_wrappers_mb": sum(getattr(each, "pss", each.uss) for each in memory) / 1e6,
    }


def _bare_spawn_ms(argv, env):
    began = time.perf_counter()
    reading, writing = os.pipe()
    pid = os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, writing, 1)])
    assert (os.waitpid(pid, 0)[1], os.read(reading, 9)) == (0, b"x\n")
    os.close(reading), os.close(writing)
    return (time.perf_counter() - began) * 1000


def _run(machine, argv):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.run(argv, cwd=machine.project, env=machine.env, check=True, **options).stdout


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
