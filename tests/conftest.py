import signal

import pytest
from hypothesis import settings
from support.machine import Machine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job or `nohup` has these ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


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
