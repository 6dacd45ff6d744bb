import subprocess
import sys
import textwrap
import time

import psutil
import pytest


@pytest.fixture
def start_python():
    """Starts a script, and returns its interpreter (no launcher) once it has printed its pid."""
    started = []

    def start(source, *args, **options):
        source = "import os, sys, time\n" + textwrap.dedent(source)
        argv = [sys.executable, "-u", "-c", source, *map(str, args)]
        child = subprocess.Popen(argv, stdout=subprocess.PIPE, **options)
        process = psutil.Process(int(child.stdout.readline()))
        started.append((child, process))
        return process

    yield start
    for child, process in started:
        if process.is_running():
            process.kill()
        child.communicate()


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.01)
        return value

    return wait
