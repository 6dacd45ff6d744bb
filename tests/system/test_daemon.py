import contextlib
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from outlast.system import daemon

RESIDENT = """
import asyncio, json, os, signal, sys
from outlast.system import daemon

async def main():
    stopped = asyncio.Event()
    loop = asyncio.get_running_loop()
    daemon.on_stop_signal(loop, stopped.set)
    capsules = [daemon.read_capsule().hex(), daemon.read_capsule().hex()]
    print(json.dumps([os.getpid(), capsules, sys.argv[1:], os.getcwd(), sys.prefix]), flush=True)
    await stopped.wait()
    print("stopped cleanly")

asyncio.run(main())
"""
# Windows can only send these to a console that the sender is on.
SEND_CONSOLE_EVENT = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.GenerateConsoleCtrlEvent(int(sys.argv[2]), 0)
"""
STOP_SIGNALS = ["CTRL_C_EVENT", "CTRL_BREAK_EVENT"] if os.name == "nt" else ["SIGINT", "SIGTERM"]


@pytest.fixture
def env(tmp_path):
    (tmp_path / "resident.py").write_text(RESIDENT, encoding="utf-8")
    return {**os.environ, "PYTHONPATH": str(tmp_path)}


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "daemon.log"
    path.write_bytes(b"earlier\n")
    return path


@pytest.fixture
def report(log, until):
    residents = []

    def read():
        until(lambda: log.read_bytes().count(b"\n") > 1)
        earlier, line = log.read_bytes().splitlines()
        assert earlier == b"earlier"
        residents.append(psutil.Process(json.loads(line)[0]))
        return residents[-1], *json.loads(line)[1:]

    yield read
    for resident in residents:
        with contextlib.suppress(psutil.NoSuchProcess):
            resident.kill()


def test_the_capsule_arrives_once_and_nowhere_else(env, log, report, until, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capsule = b"key-0123\r\n\x1a\0" * 10_000
    child = daemon.launch("resident", ['a "b" é'], log_path=str(log), env=env, capsule=capsule)
    resident, capsules, args, cwd, prefix = report()
    assert capsules == [capsule.hex(), ""]
    assert (resident.pid, args, prefix) == (child.pid, ['a "b" é'], sys.prefix)
    assert "key-0123" not in str(resident.cmdline()) + str(resident.environ())
    assert not os.path.samefile(cwd, tmp_path)
    assert child.poll() is None
    resident.kill()
    assert until(child.poll) != 0


def test_it_outlives_its_parent_and_holds_none_of_its_pipes(env, log, report):
    parent = "import os, sys; from outlast.system import daemon; "
    parent += "daemon.launch('resident', [], log_path=sys.argv[1], env=os.environ)"
    subprocess.run([sys.executable, "-c", parent, log], env=env, capture_output=True, check=True)
    resident = report()[0]
    assert resident.is_running()
    assert sys.platform == "win32" or os.getsid(resident.pid) == resident.pid


def test_a_module_that_fails_is_seen_in_the_log(env, log, until):
    child = daemon.launch("absent", [], log_path=str(log), env=env, capsule=b"x" * 200_000)
    assert until(child.poll) == 1
    assert b"No module named absent" in log.read_bytes()


@pytest.mark.parametrize("name", STOP_SIGNALS)
def test_a_stop_signal_is_a_clean_stop(name, env, log, report, until):
    child = daemon.launch("resident", [], log_path=str(log), env=env)
    report()
    number = int(getattr(signal, name))
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-c", SEND_CONSOLE_EVENT, str(child.pid), str(number)])
    else:
        os.kill(child.pid, number)
    until(lambda: child.poll() is not None)
    assert (child.poll(), log.read_bytes().splitlines()[-1]) == (0, b"stopped cleanly")
