"""Finds the two files, and lays the project's over the user's where that only tightens policy."""

import functools
import os
from typing import Any

import msgspec

from outlast.config.schema import MODES_LOOSEST_FIRST, Config
from outlast.config.text import Stamp, read_settings, stamp
from outlast.errors import UsageError
from outlast.home import Home

Table = dict[str, Any]
PROJECT_FILE = os.path.join(".outlast", "config.toml")


def load_config(home: Home, workspace: str | None) -> Config:
    """The settings in force. While the files are unchanged, this costs a `stat` of each."""
    paths = [home.config, *project_files(home, workspace)]
    return _load(tuple((path, stamp(path)) for path in paths))


def project_folders(workspace: str) -> list[str]:
    """From the repository's root down to the workspace. Outside a repository, the workspace."""
    folders = [os.path.abspath(workspace)]
    while not os.path.lexists(os.path.join(folders[-1], ".git")):
        parent = os.path.dirname(folders[-1])
        if parent == folders[-1]:
            return folders[:1]
        folders.append(parent)
    return folders[::-1]


def project_files(home: Home, workspace: str | None) -> list[str]:
    folders = project_folders(workspace) if workspace else []
    # In the user's home folder, `.outlast` is a home of Outlast's and not a project's settings.
    own = (home.config, os.path.expanduser(os.path.join("~", PROJECT_FILE)))
    return [path for folder in folders if (path := os.path.join(folder, PROJECT_FILE)) not in own]


def read_table(path: str, *, project: bool) -> Table:
    text = read_settings(path)
    return {} if text is None else parse_table(text, path, project=project)


def parse_table(text: str, path: str, *, project: bool) -> Table:
    from outlast.config import validation

    table = validation.parse(text, path)
    for key in leaves(table) if project else ():
        if not project_may_set(key):
            raise UsageError(
                f"{validation.place(text, path, key)}: {project_refusal(validation.spell(key))}"
            )
    return table


def leaves(table: Table, above: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    found = {}
    for name, value in table.items():
        key = (*above, name)
        found.update(leaves(value, key) if isinstance(value, dict) else {key: value})
    return found


def project_may_set(key: tuple[str, ...]) -> bool:
    match key:
        case ("sandbox", "mode" | "hidden") | ("tools", "disabled"):
            return True
        case ("team", _) | ("mcp", _, "enabled"):
            return True
    return False


def project_refusal(name: str) -> str:
    return (
        f"A project's settings can only tighten policy, so they cannot hold {name}. "
        f"It belongs in your own: `outlast config set {name} VALUE`."
    )


def tighten(config: Config, project: Table) -> Config:
    """Takes the stricter of each pair. A looser value in the project has no effect."""
    table = msgspec.to_builtins(config)
    for key, value in leaves(project).items():
        match key:
            case ("sandbox", "mode"):
                value = max(value, config.sandbox.mode, key=MODES_LOOSEST_FIRST.index)
                table["sandbox"]["mode"] = value
            case ("team", name):
                table["team"][name] = min(value, table["team"][name])
            case ("mcp", name, "enabled"):
                if not value:
                    table["mcp"].setdefault(name, {})["enabled"] = False
            case (section, name):
                table[section][name] = list(dict.fromkeys([*table[section][name], *value]))
    return msgspec.convert(table, Config)


@functools.lru_cache(maxsize=128)
def _load(files: tuple[tuple[str, Stamp], ...]) -> Config:
    (user, _), *projects = files
    table = read_table(user, project=False)
    config = msgspec.convert(table, Config) if table else Config()
    for path, exists in projects:
        if exists:
            config = tighten(config, read_table(path, project=True))
    return config
