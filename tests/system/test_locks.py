import os
import subprocess
import sys

import pytest

from outlast.system import locks

HOLD = """
    from outlast.system import locks
    lock = locks.acquire(sys.argv[1])
    print(os.getpid())
    time.sleep(600)
"""


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "höst.lock")


def test_a_missing_file_is_free_and_a_probe_does_not_create_it(path):
    assert locks.probe(path) == "free"
    assert not os.path.exists(path)


def test_one_holder_at_a_time_and_the_file_stays(path):
    lock = locks.acquire(path)
    assert locks.probe(path) == "held"
    assert locks.acquire(path) is None
    assert locks.probe(path) == "held"
    lock.release()
    lock.release()
    assert locks.probe(path) == "free"
    assert os.path.exists(path)


def test_what_cannot_be_examined_is_unknown(tmp_path):
    assert locks.probe(str(tmp_path)) == "unknown"


def test_a_paused_holder_keeps_it_and_a_killed_one_loses_it(path, start_python, until):
    holder = start_python(HOLD, path)
    holder.suspend()
    assert locks.probe(path) == "held"
    assert locks.acquire(path) is None
    holder.kill()
    until(lambda: locks.acquire(path)).release()


def test_a_program_that_the_holder_starts_does_not_keep_it(path):
    lock = locks.acquire(path)
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True); input()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        close_fds=False,
    ) as child:
        child.stdout.readline()
        lock.release()
        assert locks.probe(path) == "free"
        child.communicate(b"\n")


def test_a_racing_probe_is_never_mistaken_for_a_holder(path, start_python):
    locks.acquire(path).release()
    prober = """
        from outlast.system import locks
        print(os.getpid())
        while True:
            locks.probe(sys.argv[1])
    """
    start_python(prober, path)
    for _ in range(200):
        locks.acquire(path).release()
        assert locks.probe(path) == "free"


@pytest.mark.skipif(sys.platform != "win32", reason="byte-range locks are Windows' mechanism")
def test_the_lock_is_byte_0_length_1(path):
    import msvcrt

    lock = locks.acquire(path)
    with open(path, "r+b", buffering=0) as file:
        with pytest.raises(OSError):
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        file.seek(1)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    lock.release()
