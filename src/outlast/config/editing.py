"""Shows where each setting comes from, and changes one without disturbing the rest of its file."""

import os
import tomllib
from typing import Any

import msgspec
from msgspec import inspect

from outlast.config import loading, validation
from outlast.config.schema import Config
from outlast.config.text import read_settings
from outlast.config.validation import Key
from outlast.errors import UsageError
from outlast.faults import fault_point
from outlast.home import Home
from outlast.system import disk


class Setting(msgspec.Struct, frozen=True):
    key: str
    value: Any
    source: str  # "default", or `path:line` of each file that decided it


def settings_in_force(home: Home, workspace: str, table_name: str | None = None) -> list[Setting]:
    above = validation.split_key(table_name) if table_name else ()
    validation.kind_of(above)
    sources: dict[Key, list[str]] = {}
    text = read_settings(home.config) or ""
    table = loading.parse_table(text, home.config, project=False)
    config = msgspec.convert(table, Config)
    for key in loading.leaves(table):
        sources[key] = [validation.place(text, home.config, key)]
    for path in loading.project_files(home, workspace):
        text = read_settings(path) or ""
        before = _flatten(config)
        table = loading.parse_table(text, path, project=True)
        config = loading.tighten(config, table)
        after = _flatten(config)
        for key, value in loading.leaves(table).items():
            if before.get(key) != after.get(key):
                kept = sources.get(key, []) if isinstance(value, list) else []
                sources[key] = [*kept, validation.place(text, path, key)]
    return [
        Setting(validation.spell(key), value, ", ".join(sources.get(key, ["default"])))
        for key, value in _flatten(config).items()
        if key[: len(above)] == above
    ]


def value_in_force(home: Home, workspace: str, name: str) -> Any:
    """None for a setting that is not set."""
    value = msgspec.to_builtins(loading.load_config(home, workspace))
    for part in validation.split_key(name):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def overruled(home: Home, workspace: str, key: Key, value: Any) -> str | None:
    """What to say if a value that was just saved is not the one in force here."""
    name = validation.spell(key)
    if isinstance(value, list) or value_in_force(home, workspace, name) in (value, None):
        return None
    (setting,) = settings_in_force(home, workspace, name)
    return (
        f"Saved, but the stricter value counts here: {name} is {setting.value} ({setting.source})."
    )


def project_file(home: Home, workspace: str) -> str:
    """The nearest that exists, or else the one at the repository's root."""
    if not (paths := loading.project_files(home, workspace)):
        raise UsageError(f"{workspace} is your home folder, not a project. Leave out --project.")
    return next(filter(os.path.exists, reversed(paths)), paths[0])


def parse_value(key: Key, words: list[str]) -> Any:
    """What the words on a command line mean for this setting. Text needs no quotes."""
    kind = validation.kind_of(key)
    if validation.is_table(kind):
        name = validation.spell(key)
        raise UsageError(f"{name} is a table. Name one setting in it, as in {name}.NAME.")
    is_list = isinstance(kind, inspect.VarTupleType)
    if is_list and not (len(words) == 1 and words[0].startswith("[")):
        return words
    if len(words) != 1:
        raise UsageError(f"{validation.spell(key)} takes one value. Put quotes around it.")
    if isinstance(kind, inspect.StrType | inspect.LiteralType):
        return words[0]
    try:
        return tomllib.loads(f"value = {words[0]}")["value"]
    except tomllib.TOMLDecodeError:
        return words[0]


def change(path: str, key: Key, value: Any, *, project: bool) -> None:
    """Sets a setting, or with None removes it. The file is replaced only by one that is valid."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    if value is not None:
        validation.check(value, key)
        if project and not loading.project_may_set(key):
            raise UsageError(loading.project_refusal(validation.spell(key)))
    text = read_settings(path) or ""
    # tomlkit ends the lines that it adds with LF, whatever the file has.
    newline = "\r\n" if "\r\n" in text else "\n"
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
    except TOMLKitError as error:
        loading.parse_table(text, path, project=project)
        raise UsageError(f"{path} cannot be edited: {error}. Change it in an editor.") from None
    if value is not None:
        _set(document, key, value)
    elif not _remove(document, key):
        validation.kind_of(key)
        return
    changed = tomlkit.dumps(document).replace("\n", newline)
    try:
        loading.parse_table(changed, path, project=project)
    except UsageError:
        # The fault lies elsewhere in the file: name its line as the file stands.
        loading.parse_table(text, path, project=project)
        raise
    _write(path, changed, project=project)


def _set(table: Any, key: Key, value: Any) -> None:
    for name in reversed(key[1:]):
        value = {name: value}
    _merge(table, key[0], value)


def _merge(table: Any, name: str, value: Any) -> None:
    if isinstance(value, dict) and isinstance(table.get(name), dict):
        _merge(table[name], *next(iter(value.items())))
    else:
        table[name] = value


def _remove(table: Any, key: Key) -> bool:
    if not isinstance(table, dict) or key[0] not in table:
        return False
    if len(key) > 1:
        return _remove(table[key[0]], key[1:])
    del table[key[0]]
    return True


def _write(path: str, text: str, *, project: bool) -> None:
    # The user's file may be a link into their dotfiles. A repository's link is not followed.
    target = path if project else os.path.realpath(path)
    try:
        if project:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        else:
            disk.make_private_folder(os.path.dirname(path))
        fault_point("config.write.before")
        disk.write_atomically(target, text.encode())
        fault_point("config.write.after")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from None


def _flatten(config: Config) -> dict[Key, Any]:
    return loading.leaves(msgspec.to_builtins(config))
