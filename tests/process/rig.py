"""A real keeper, with the test in the host's place."""

import asyncio
import inspect
import itertools
import os
import sys
import threading
from pathlib import Path

import psutil
import pytest
from support.machine import is_alive, wait_for

from outlast.client.keeper import keeper_status, stop_keeper
from outlast.client.terminals import Terminals
from outlast.home import Home
from outlast.process import claims, spool
from outlast.process.link import KeeperLink
from outlast.process.records import Launch
from outlast.system import locks

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals or sh")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs a subreaper")

# Counts its runs, names its pid, and exits with 7 once it is told to.
GATED = """
import os, sys, time
with open(sys.argv[1] + '.count', 'a') as file: file.write('x')
print('began', os.getpid(), flush=True)
while not os.path.exists(sys.argv[1] + '.go'): time.sleep(0.01)
print('finished')
sys.exit(7)
"""
# Leaves a grandchild that has no parent, session or environment, and ignores polite signals.
ESCAPING = """
import os, signal, subprocess, sys, time
stubborn = '''
import os, signal, time
for name in ('SIGTERM', 'SIGHUP', 'SIGINT'):
    if hasattr(signal, name): signal.signal(getattr(signal, name), signal.SIG_IGN)
print('stubborn', os.getpid(), 'ready', flush=True)
time.sleep(120)
'''
kept = ('SYSTEMROOT', 'WINEPATH', 'PATH') if sys.platform == 'win32' else ()
kept = ('OUTLAST_TREE',) if sys.platform == 'darwin' else kept
env = {name: os.environ[name] for name in kept if name in os.environ}
middle = f'import subprocess, sys; subprocess.Popen([sys.executable, "-c", {stubborn!r}], '
middle += f'env={env!r}, start_new_session=True)'
subprocess.run([sys.executable, '-c', middle])
time.sleep(120)
"""


def python(code, *args):
    return [sys.executable, *([] if sys.platform == "win32" else ["-S"]), "-c", code, *args]


class Rig:
    """`rig.NAME(...)` calls the link's method on its loop, and waits for the result."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.home = Home(folder / "home")
        self.terminals = Terminals(self.home)
        self.inherited = {}
        self._numbers = itertools.count()
        os.makedirs(self.home.path)
        self.host_lock = locks.acquire(self.home.host_lock)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.new_host()

    def new_host(self):
        self.link = KeeperLink(self.home, self.inherited.update)
        self.connect()

    def soon(self, name, *args, **options):
        async def call():
            result = getattr(self.link, name)(*args, **options)
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop)

    def __getattr__(self, name):
        return lambda *args, **options: self.soon(name, *args, **options).result(60)

    def launch(self, argv, owner="owner", **options):
        options = {"id": f"c{next(self._numbers)}", "env": dict(os.environ), **options}
        return Launch(owner=owner, argv=argv, **{"cwd": str(self.folder), **options})

    def gated(self, **options):
        name = f"gated{next(self._numbers)}"
        return self.launch(python(GATED, name), id=name, **options)

    def release(self, launch):
        (self.folder / f"{launch.id}.go").touch()

    def runs(self, launch):
        count = self.folder / f"{launch.id}.count"
        return len(count.read_bytes()) if count.exists() else 0

    def output(self, launch, stream="out"):
        return spool.summarize(self.home, launch.id, 100_000, 1000, stream=stream).text

    def process_after(self, word, read):
        """The process whose pid is printed after `word`."""
        words = wait_for(lambda: word in (words := read().split())[:-1] and words)
        return psutil.Process(int(words[words.index(word) + 1]))

    def started(self, launch, word="began"):
        self.start(launch)
        return self.process_after(word, lambda: self.output(launch).rpartition("\n")[0])

    def wrapper_of(self, launch):
        return psutil.Process(claims.read_claim(self.home, launch.id).pid)

    def keeper(self):
        return psutil.Process(wait_for(lambda: keeper_status(self.home))["pid"])

    def terminal(self, argv, columns=80, rows=24, **options):
        launch = self.launch(argv, **options)
        self.open_terminal(launch, columns, rows, "a test")
        return launch.id

    def screen(self, terminal, containing=""):
        def shown():
            screen = self.terminals.read(terminal)
            return containing in screen["text"] and screen

        return wait_for(shown, 30)

    def finish(self):
        self.close(stop_keeper=True)
        stop_keeper(self.home)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.host_lock.release()
        log = Path(self.home.keeper_log)
        assert not log.exists() or "Traceback" not in (text := log.read_text("utf-8")), text


def wait_gone(*processes):
    wait_for(lambda: not any(map(is_alive, processes)), 30)


def results_of(machine, steps, *options, **run_options):
    model = machine.model([*steps, "Done."])
    machine.outlast("run", *options, "work", **run_options)
    return model.wait_for_requests(len(steps) + 1).results
