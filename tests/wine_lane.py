"""The pytest plugin of `.ci/wine`: what the lane runs, and what Wine cannot."""

import ctypes
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

# A host costs seconds to start under Wine, so beyond the contract suites the lane takes the tests
# that reach Windows' own code. Each file is run whole, or the tests whose names hold these words.
LANE = {
    "tests/core/test_main_job.py": ["reads_edits_and_runs[anthropic]", "once_per_key"],
    "tests/core/test_recovery.py": ["crash_gate", "parks_until_it_is_resolved[retry"],
    "tests/core/test_control.py": ["refresh_drains", "host_stop_ends"],
    "tests/team/test_mail.py": [
        "two_hundred",
        "queued_then_delivered",
        "unknown_names",
        "the_same_id",
        "a_budget",
        "a_full_mailbox",
        "pass_for_the_user",
        "compaction",
    ],
    "tests/bridges/test_api.py": ["task_is_done", "text_streams", "a_terminal_outlives"],
    "tests/bridges/test_async_api.py": ["cancelling_a_task"],
    "tests/system": [],
    "tests/doctor": ["the_page", "launcher", "paused"],
    "tests/config/test_instructions.py": [],
    "tests/sandbox/test_policy.py": [],
    "tests/process/test_sessions.py": ["a_job_outlives"],
    "tests/process/test_trees.py": [],
    "tests/process/test_terminals.py": [],
    "tests/process/test_survival.py": ["idempotent", "adopted", "killed_wrappers", "recorded_pid"],
    "tests/workspace/test_crashes.py": ["create_rename_and_delete"],
    "tests/workspace/test_review.py": ["test_undo"],
    "tests/workspace/test_sharing.py": [],
    "tests/workspace/test_text.py": [],
    "tests/workspace/test_tools.py": [],
    "tests/workspace/test_watch.py": [],
}

# A pattern of tests' ids, and the reason. The native Windows job runs all of these.
CANNOT_RUN = {
    "*::test_a_paused_host_*": "Wine does not report that a thread is suspended",
    "*test_shells.py::*git-bash?": "under Wine, MSYS cannot fork and prints a warning as it starts",
    "*junction*": "Wine cannot create junctions",
    "*::test_alternate_streams_are_kept": "Wine has no alternate streams",
    "*::test_a_path_of_600_characters_has_a_canonical_name": (
        "Wine's GetFinalPathNameByHandle stops at 260 characters"
    ),
    "*::test_a_git_pointer_counts_*": "the lane has no git.exe",
    "*::test_with_no_sandbox_commands_need_an_approval_or_a_rule": "the lane has no git.exe",
    "*::test_changes_are_shown_undone_and_committed_*": "the lane has no git.exe",
    "*CTRL_BREAK_EVENT*": "Wine ends a process on Ctrl-Break without calling its handler",
    "*::test_a_resize_reaches_the_child": "Wine does not implement ResizePseudoConsole",
    "*::test_ctrl_c_interrupts_the_foreground_program": "Wine's pseudoconsole closes on Ctrl-C",
}
# Playwright and the providers' SDKs are not installed in the lane.
NOT_INSTALLED_FOR = ("tests/web", "tests/models/test_official_sdks.py")
# In the run's own prefix. After a crash of Wine's server, the next attempt leaves these out.
PASSED = Path("Z:/srv/passed")


def is_the_lane(config):
    return config.args_source is pytest.Config.ArgsSource.TESTPATHS


def pytest_configure(config):
    # The lane leaves out Wine's slow mount manager, which would name the drives for PowerShell.
    for drive in ("C:", "Z:"):
        ctypes.windll.kernel32.DefineDosDeviceW(1, drive, f"\\Device\\Volume{drive[0]}")
    if is_the_lane(config):
        config.args = list(LANE)


def pytest_ignore_collect(collection_path):
    return collection_path.as_posix().endswith(NOT_INSTALLED_FOR) or None


def pytest_collection_modifyitems(config, items):
    if is_the_lane(config):
        for path, names in LANE.items():
            inside = [item for item in items if item.nodeid.startswith(path)]
            if gone := [name for name in names if not any(name in item.name for item in inside)]:
                raise pytest.UsageError(f"tests/wine_lane.py names tests that {path} lacks: {gone}")
            for item in inside:
                if names and not any(name in item.name for name in names):
                    items.remove(item)
    for item in items:
        for pattern, reason in CANNOT_RUN.items():
            if fnmatchcase(item.nodeid, pattern):
                item.add_marker(pytest.mark.skip(reason=reason))
    passed = set(PASSED.read_text("utf-8").splitlines() if PASSED.exists() else ())
    items[:] = [item for item in items if item.nodeid not in passed]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        with open(PASSED, "a", encoding="utf-8") as file:
            print(report.nodeid, file=file)
