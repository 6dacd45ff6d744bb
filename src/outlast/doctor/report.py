"""Runs every probe."""

import os
import tempfile
from collections.abc import Iterator

from outlast.config import Config, load_config
from outlast.doctor import setup, system
from outlast.doctor.findings import Finding, attempt, unavailable, working
from outlast.doctor.processes import probe_processes
from outlast.doctor.sandboxes import probe_sandbox
from outlast.doctor.support import MATRIX
from outlast.environment import split_environment
from outlast.errors import OutlastError
from outlast.home import Home

_OTHER_TEMPORARY_FOLDER = (
    "Doctor tries this in the temporary folder. Check its disk, or set TMPDIR."
)


def examine(home: Home, folder: str) -> list[Finding]:
    """The user's own set-up, then each capability in the order of the matrix."""
    try:
        config = load_config(home, folder)
        configured = working("configuration", home.config if os.path.exists(home.config) else "")
    except (OSError, OutlastError) as error:
        config = Config()
        configured = unavailable("configuration", str(error), "Mend it. Below, defaults stand in.")
    capabilities = sorted(_try_capabilities(config), key=lambda each: list(MATRIX).index(each.name))
    other_home = "Set OUTLAST_HOME to a folder of yours on a local disk."
    return [
        *attempt(["home"], other_home, lambda: setup.examine_home(home)),
        configured,
        *setup.examine_host(home),
        *setup.examine_model(home, config, os.environ),
        *attempt(["search"], "Install Outlast again.", setup.examine_search, blocks=False),
        *attempt(["git"], "Install git.", setup.examine_git, blocks=False),
        *capabilities,
    ]


def _try_capabilities(config: Config) -> Iterator[Finding]:
    env = split_environment(os.environ, config.key_variables)[0]
    with tempfile.TemporaryDirectory(prefix="outlast-", ignore_cleanup_errors=True) as folder:
        scratch = os.path.realpath(folder)
        yield from attempt(
            ["locks", "transport", "detached processes", "process identity"],
            _OTHER_TEMPORARY_FOLDER,
            lambda: system.probe_daemon(scratch, env),
        )
        yield from attempt(
            ["durable files", "file identity", "confined file access"],
            _OTHER_TEMPORARY_FOLDER,
            lambda: system.probe_files(scratch),
        )
        yield from attempt(
            ["change detection"], _OTHER_TEMPORARY_FOLDER, lambda: system.probe_changes(scratch)
        )
        yield from probe_processes(scratch, config.shell, env)
    yield from attempt(
        ["sandbox", "private loopback", "isolated check"],
        _OTHER_TEMPORARY_FOLDER,
        lambda: probe_sandbox(config, env),
    )
