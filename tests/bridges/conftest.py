import pytest
from bridges.rig import beside
from support.machine import Machine


@pytest.fixture(scope="session")
def bridged_host(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("bridges"))
    yield machine
    machine.close()


@pytest.fixture
def place(bridged_host):
    """A project of its own, on the host that these tests share."""
    yield beside(bridged_host)
    print(bridged_host.logs())
