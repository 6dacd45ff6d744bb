"""Shell completion, in the shells themselves."""

import shutil

import pytest

from outlast.cli.completion import _candidates
from outlast.cli.main import COMMANDS

SHELLS = {
    "bash": (["bash", "--norc"], 'eval "$(outlast completion bash)"'),
    "zsh": (["zsh", "-f"], 'autoload compinit; compinit -uD; eval "$(outlast completion zsh)"'),
    "fish": (["fish", "--no-config"], "outlast completion fish | source"),
}


def test_candidates_come_from_the_parsers():
    assert set(_candidates([], "")) == set(COMMANDS)
    assert "--continue" in _candidates([], "-")
    assert "--max-cost" in _candidates(["run", "task"], "--")
    assert list(_candidates(["run", "--sandbox"], "")) == ["read-only", "workspace-write", "off"]
    assert "--project" in _candidates(["config", "set"], "-")
    assert "ollama" in _candidates(["config", "key"], "")
    assert _candidates(["diff", "--since", "3", "name"], "") == "files"
    assert _candidates(["-C"], "") == "folders"
    assert _candidates(["nonsense"], "") == {}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_sessions_models_and_folders(shell, place, open_window):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    place.write("folder/file", "")
    place.call(
        "session.start", workspace=str(place.project), name=f"{shell}-work", role="guest", env={}
    )
    argv, setup = SHELLS[shell]
    window = open_window(place, program=argv, size=(250, 20), ready="")
    window.say(f"{setup}; echo loaded'' it")
    window.shows("loaded it")
    for typed, completed in (
        ("outlast susp", "outlast suspend"),
        (f"{shell}-w", f"suspend {shell}-work"),
        ("; outlast run -m ollama:gp", "-m ollama:gpt-oss:20b"),
        ("-C fol", "-C folder/"),
    ):
        window.type(typed)
        window.press("Tab")
        window.shows(completed)
