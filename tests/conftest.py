import signal

import pytest
from hypothesis import settings
from support.machine import Machine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with it ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    print(machine.logs())  # pytest shows it when the test fails
    machine.close()


@pytest.fixture(scope="module")
def shared_machine(tmp_path_factory):
    """One host for a module's tests. Give each test a folder of its own, with `cwd`."""
    machine = Machine(tmp_path_factory.mktemp("machine"))
    yield machine
    machine.close()
