"""The modules that every command and the host import before they do anything."""

import subprocess
import sys

import pytest

CLIENT = ["outlast.cli.main", "outlast.cli.run", "outlast.client.connection"]
HOST = ["outlast.host.lifecycle", "outlast.tools.registry"]
SYSTEM = [f"outlast.system.{name}" for name in ("locks", "transport", "disk", "daemon", "stdio")]


def modules_after(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.parametrize("modules", [CLIENT, HOST], ids=["client", "host"])
def test_it_imports_without_the_modules_that_windows_lacks(modules):
    block = "sys.modules.update(fcntl=None, termios=None, pty=None, grp=None)"
    assert modules_after(f"{block}; import {', '.join(modules)}") >= set(modules)


def test_the_system_layer_imports_nothing_slow():
    added = modules_after(f"import {', '.join(SYSTEM)}, outlast.process.shells")
    added -= modules_after("pass")
    assert not added & {"asyncio", "typing", "subprocess", "socket", "pathlib", "psutil", "re"}


@pytest.mark.parametrize("module", [*SYSTEM, "outlast.system.beneath", "outlast.process.shells"])
def test_an_unknown_platform_is_refused_by_name(module):
    script = f"import sys; sys.platform = 'plan9'; import {module}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert "for the platform 'plan9'" in done.stderr
