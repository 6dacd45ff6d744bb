"""`.mcp.json`, in the forms that Claude Code, VS Code, Cursor, Cline and Gemini CLI write."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from outlast.config.loading import project_folders
from outlast.config.text import Stamp, read_settings, stamp
from outlast.errors import UsageError
from outlast.home import Home

FILE_NAME = ".mcp.json"
EDITOR = "the editor's settings"
SERVER_LIMIT = 64
Transport = Literal["stdio", "http", "sse"]
_TRANSPORTS: dict[str, Transport] = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
}
# Other tools add keys of their own, so unknown ones pass. These would lose something quietly.
_MISSPELLINGS = {
    "arg": "args",
    "arguments": "args",
    "environment": "env",
    "envs": "env",
    "header": "headers",
    "disable": "disabled",
}
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = _STRING + r"|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_TRAILING_COMMA = _STRING + r"|,(?=\s*+[}\]])"
_EXAMPLE = '{"mcpServers": {"NAME": {"command": "npx", "args": ["-y", "PACKAGE"]}}}'


class Definition(Struct, frozen=True, omit_defaults=True):
    """How to reach one server, with its `${VARIABLES}` not yet expanded."""

    transport: Transport
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}


class Declared(Struct, frozen=True):
    name: str
    definition: Definition
    path: str
    users_own: bool


def declared_servers(
    home: Home,
    workspace: str,
    from_editor: str = "",
    is_hidden: Callable[[str], bool] = lambda _: False,
) -> tuple[list[Declared], list[str]]:
    """The servers, and what is wrong with the rest. One bad entry does not hide the others."""
    servers: dict[str, Declared] = {}
    problems: list[str] = []

    def add(path: str, text: str = "", *, users_own: bool) -> None:
        version = None if text else stamp(path)
        definitions, faults = _read(path, version, text) if text or version else ({}, [])
        problems.extend(faults)
        for name, definition in definitions.items():  # the first of a name counts
            servers.setdefault(name, Declared(name, definition, path, users_own))

    add(home.join("mcp.json"), users_own=True)
    add(home.join(FILE_NAME), users_own=True)
    if from_editor:
        add(EDITOR, from_editor, users_own=True)
    for path in (os.path.join(each, FILE_NAME) for each in reversed(project_folders(workspace))):
        if os.path.islink(path) and is_hidden(path):
            problems.append(f"{path} was left out: it links to a hidden file. Replace the link.")
        else:
            add(path, users_own=False)
    return list(servers.values()), problems


@functools.lru_cache(maxsize=64)
def _read(path: str, _: Stamp, text: str = "") -> tuple[dict[str, Definition], list[str]]:
    definitions: dict[str, Definition] = {}
    problems: list[str] = []
    try:
        text = text or read_settings(path) or ""
        entries = dict(_entries(_parse(text, path), path))
        if len(entries) > SERVER_LIMIT:
            raise UsageError(f"{path} has over {SERVER_LIMIT} servers. Remove some.")
    except UsageError as error:
        return {}, [str(error)]
    for name, entry in entries.items():
        try:
            if not (name.strip() and name.isprintable() and len(name) <= 100):
                raise ValueError("give it a short name, on one line")
            if definition := _definition(entry):
                definitions[name] = definition
        except ValueError as error:
            line = text.count("\n", 0, max(text.find(f'"{name}"'), 0)) + 1
            problems.append(f"{path}:{line}: server {name[:100]!r} was left out: {error}.")
    return definitions, problems


def _parse(text: str, path: str) -> Any:
    def blank(match: re.Match[str]) -> str:
        if match[0].startswith("/*") and not match[0][2:].endswith("*/"):
            raise UsageError(f"{path} has a comment that is never closed. End it with */.")
        return match[1] or "\n" * match[0].count("\n")

    # Editors allow comments and trailing commas here. Lines keep their numbers.
    plain = re.sub(_TRAILING_COMMA, blank, re.sub(_COMMENT, blank, text))
    try:
        parsed = json.loads((plain.strip() and plain) or "{}", object_pairs_hook=_unique)
        json.dumps(parsed, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        advice = "Write each backslash twice" if "escape" in error.msg else f"Expected {_EXAMPLE}"
        raise UsageError(f"{path}:{error.lineno}: not valid JSON: {error.msg}. {advice}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read: {error}.") from None
    return parsed


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise ValueError(f"{name!r} is given twice; keep one")
    return found


def _entries(document: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(document, dict):
        raise UsageError(f"{path} must hold an object such as {_EXAMPLE}.")
    fields = _by_plain_name(document)
    # A plugin's file has the servers at its top.
    bare = {name: entry for name, entry in document.items() if name not in ("$schema", "inputs")}
    for table in [fields[name] for name in ("servers", "mcpservers") if name in fields] or [bare]:
        if not isinstance(table, dict):
            raise UsageError(f"{path} must list its servers by name, as in {_EXAMPLE}.")
        yield from table.items()


def _definition(entry: Any) -> Definition | None:
    if not isinstance(entry, dict):
        raise ValueError(f"it must be an object, as in {_EXAMPLE}")
    fields = _by_plain_name(entry)
    if _switch(fields, "disabled", False) or not _switch(fields, "enabled", True):
        return None
    for name in fields.keys() & _MISSPELLINGS.keys():
        raise ValueError(f'"{name}" is not read; write "{_MISSPELLINGS[name]}"')
    if "envfile" in fields:
        raise ValueError('"envFile" is not read; give its variables as "env": {"A": "${A}"}')
    command = _text(fields.get("command", ""), "command").strip()
    url = fields.get("url") or fields.get("httpurl") or fields.get("serverurl") or ""
    url = _text(url, "url").strip()
    guess = "stdio" if not url else "sse" if url.partition("?")[0].endswith("/sse") else "http"
    named = _text(fields.get("type") or fields.get("transport") or guess, "type")
    if (transport := _TRANSPORTS.get(_plain_name(named))) is None:
        raise ValueError(f'its "type" must be stdio, http or sse, not {named[:40]!r}')
    if transport != "stdio":
        if not url:
            raise ValueError('it needs a "url"')
        return Definition(transport, url=url, headers=_texts(fields, "headers"))
    if not command:
        raise ValueError('it needs a "command" or a "url"')
    if not isinstance(args := fields.get("args", []), list):
        raise ValueError('its "args" must be a list, as in ["-y", "PACKAGE"]')
    return Definition(
        transport,
        command,
        tuple(_text(arg, "args") for arg in args),
        _texts(fields, "env"),
        _text(fields.get("cwd", ""), "cwd"),
    )


def _plain_name(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _by_plain_name(table: dict[str, Any]) -> dict[str, Any]:
    return {_plain_name(name): value for name, value in table.items() if value is not None}


def _switch(fields: dict[str, Any], name: str, default: bool) -> bool:
    if not isinstance(value := fields.get(name, default), bool):
        raise ValueError(f'its "{name}" must be true or false, without quotes')
    return value


def _text(value: Any, field: str) -> str:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f'its "{field}" must hold text')
    return value


def _texts(fields: dict[str, Any], field: str) -> dict[str, str]:
    table = fields.get(field, {})
    if not isinstance(table, dict) or not all(re.fullmatch(r"[\w.-]+", name) for name in table):
        raise ValueError(f'its "{field}" must be an object, as in {{"NAME": "value"}}')
    return {name: _text(value, field) for name, value in table.items() if value is not None}
