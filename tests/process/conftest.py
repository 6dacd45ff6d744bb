import pytest
from process.rig import Rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"))
    yield rig
    rig.finish()


@pytest.fixture
def own_rig(tmp_path):
    """For a test that stops the keeper or leaves it without a host."""
    rig = Rig(tmp_path)
    yield rig
    rig.finish()
