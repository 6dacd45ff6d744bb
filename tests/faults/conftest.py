import sys

import pytest

if sys.platform != "linux":  # the hardware is simulated with LD_PRELOAD, and watched through /proc
    collect_ignore_glob = ["test_[!k]*.py"]


@pytest.fixture
def rig(tmp_path):
    from faults.rig import Rig

    with Rig(tmp_path) as rig:
        yield rig
        print(rig.logs())


@pytest.fixture
def take(rig):
    from faults.take import Take

    take = Take(rig)
    with take.client:
        yield take
