"""`${VARIABLE}` and `${VARIABLE:-default}` in a server's definition."""

import os
import re
from collections.abc import Iterable, Mapping

from outlast.errors import UsageError
from outlast.extensions.definitions import Definition

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*|input:[\w.-]+)(?::-([^{}]*))?\}")


def referenced(texts: Iterable[str]) -> list[str]:
    return sorted({match[1] for text in texts for match in _REFERENCE.finditer(text)})


def texts_of(definition: Definition) -> list[str]:
    fixed = [definition.command, definition.cwd, definition.url]
    return [*fixed, *definition.args, *definition.env.values(), *definition.headers.values()]


def name_in(env: Mapping[str, str], spelled: str) -> str:
    """Windows gives every variable's name in upper case."""
    return spelled if spelled in env else spelled.upper()


def expand(definition: Definition, env: Mapping[str, str], folder: str) -> Definition:
    built_in = {
        "workspaceFolder": folder,
        "CLAUDE_PROJECT_DIR": folder,
        "userHome": env.get("HOME") or os.path.expanduser("~"),
    }
    values = {**env, **built_in}

    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        value = values.get(name_in(values, name))
        if default is not None:
            return value or default
        if name.startswith("input:"):
            raise UsageError(f"only VS Code can fill in {match[0]}. Use ${{VARIABLE}} instead.")
        if value is None:
            raise UsageError(
                f"{name} is not set. Export it, or give it a default: ${{{name}:-VALUE}}."
            )
        return value

    def fill(text: str) -> str:
        return _REFERENCE.sub(value_of, text)

    return Definition(
        definition.transport,
        fill(definition.command),
        tuple(map(fill, definition.args)),
        {name: fill(value) for name, value in definition.env.items()},
        fill(definition.cwd),
        fill(definition.url),
        {name: fill(value) for name, value in definition.headers.items()},
    )
