import shutil
import sys

import pytest
from support.machine import HAS_SANDBOX

# The hardware is simulated by a preloaded C library, and watched through /proc.
if not (sys.platform == "linux" and HAS_SANDBOX and shutil.which("cc")):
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
