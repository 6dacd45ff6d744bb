"""The pytest plugin of `.ci/wine`: what the lane runs, and what Wine cannot."""

import ctypes
from fnmatch import fnmatchcase

import pytest

LANE = [
    "tests/system",
    "tests/doctor",
    "tests/core/test_main_job.py",
]

# A test's id, or a pattern of ids, and the reason. The native Windows job runs all of these.
CANNOT_RUN = {
    "*::test_a_paused_host_*": "Wine does not report that a thread is suspended",
    "*test_shells.py::*git-bash?": "under Wine, MSYS cannot fork and prints a warning as it starts",
    "*junction*": "Wine cannot create junctions",
    "*::test_a_path_of_600_characters_has_a_canonical_name": (
        "Wine's GetFinalPathNameByHandle stops at 260 characters"
    ),
    "*CTRL_BREAK_EVENT*": "Wine ends a process on Ctrl-Break without calling its handler",
}


def pytest_configure(config):
    # The lane leaves out Wine's slow mount manager, which would name the drives for PowerShell.
    for drive in ("C:", "Z:"):
        ctypes.windll.kernel32.DefineDosDeviceW(1, drive, f"\\Device\\Volume{drive[0]}")
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        config.args = LANE


def pytest_collection_modifyitems(items):
    for item in items:
        for pattern, reason in CANNOT_RUN.items():
            if item.nodeid == pattern or fnmatchcase(item.nodeid, pattern):
                item.add_marker(pytest.mark.skip(reason=reason))
