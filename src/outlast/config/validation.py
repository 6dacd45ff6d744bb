"""Checks settings against the schema, and says in the user's terms what is wrong and where."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import inspect

from outlast.config.schema import Config
from outlast.errors import UsageError

Key = tuple[str, ...]
_ROOT = inspect.type_info(Config)
_BARE = r"[A-Za-z0-9_-]+"
_PART = rf"""{_BARE}|"[^"\n]*"|'[^'\n]*'"""
_KEY = rf"(?:{_PART})(?:[ \t]*\.[ \t]*(?:{_PART}))*"

# tomllib takes quadratic time over a dotted key, and a repository's file is parsed in the host.
_ENDLESS_KEY = rf"(?:\.[ \t]*+(?>{_PART})[ \t]*+){{32}}"


class BadSetting(UsageError):
    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


def parse(text: str, path: str) -> dict[str, Any]:
    """The checked contents of a configuration file."""
    text = re.sub(r"\r\n?", "\n", text)
    too_deep = f"{path}: its lists or tables are nested too deeply. Flatten them."
    if re.search(_ENDLESS_KEY, text):
        raise UsageError(too_deep)
    try:
        table = tomllib.loads(text)
        check(table)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(_syntax_message(str(error), text, path)) from None
    except RecursionError:
        raise UsageError(too_deep) from None
    except BadSetting as error:
        raise UsageError(f"{place(text, path, error.key)}: {error}") from None
    except ValueError:
        raise UsageError(f"{path}: a number is too long. Shorten it.") from None
    return table


def check(value: object, key: Key = ()) -> None:
    kind = kind_of(key)
    if is_table(kind):
        if not isinstance(value, dict):
            raise BadSetting(f"{spell(key)} must be a table: write [{spell(key)}].", key)
        for name, inner in value.items():
            check(inner, (*key, name))
    elif not _fits(value, kind):
        # What stands where a variable's name belongs may well be the key itself.
        shown = "" if "variable" in describe(kind) else f", not {_show(value)}"
        advice = _suggest(str(value), kind.values) if isinstance(kind, inspect.LiteralType) else ""
        if isinstance(value, str) and value.replace(".", "").isdecimal() and _fits(1, kind):
            advice = " Write it without quotes or separators."
        raise BadSetting(f"{spell(key)} must be {describe(kind)}{shown}.{advice}", key)
    elif isinstance(value, list) and key[-1] in ("writable", "hidden", "domains"):
        from outlast.config.entries import domain_fault, path_fault

        for entry in value:
            if fault := (domain_fault if key[-1] == "domains" else path_fault)(entry):
                raise BadSetting(f"{spell(key)} cannot hold {_show(entry)}: {fault}", key)


def kind_of(key: Key) -> inspect.Type:
    kind = _ROOT
    for depth, name in enumerate(key):
        if isinstance(kind, inspect.DictType):
            kind = kind.value_type
        elif name in (fields := _fields(kind)):
            kind = fields[name]
        else:
            unknown = key[: depth + 1]
            raise BadSetting(
                f"Unknown setting {spell(unknown)}.{_advise(unknown, fields)}", unknown
            )
    return kind


def is_table(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.StructType | inspect.DictType)


def describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType():
            return "one of " + ", ".join(map(_show, kind.values))
        case inspect.VarTupleType():
            return f'a list such as ["a", "b"], each item {describe(kind.item_type)}'
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType():
            return f"a whole number, {kind.ge} or more"
        case inspect.FloatType():
            return "a number of seconds above 0"
        case inspect.StrType(pattern=str(pattern)):
            is_url = "http" in pattern
            return "a URL that starts with http:// or https://" if is_url else "a variable's name"
    return "text in quotes, not empty"


def split_key(text: str) -> Key:
    if not re.fullmatch(_KEY, text):
        raise UsageError(f"{text!r} is not the name of a setting. Write it like sandbox.mode.")
    return tuple(part.strip("\"'") for part in re.findall(_PART, text))


def spell(key: Key) -> str:
    return ".".join(name if re.fullmatch(_BARE, name) else _show(name) for name in key)


def place(text: str, path: str, key: Key) -> str:
    """`path:line` of a key, or of the nearest table that holds it. TOML parsers keep no lines."""
    best_length, best = 0, path
    table: Key = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(rf"\s*\[+\s*({_KEY})\s*\]", line):
            here = table = split_key(header[1])
        elif pair := re.match(rf"\s*({_KEY})\s*=", line):
            here = table + split_key(pair[1])
        else:
            continue
        length = min(len(here), len(key))
        if length > best_length and here[:length] == key[:length]:
            best_length, best = length, f"{path}:{number}"
    return best


def _fields(kind: inspect.Type) -> dict[str, inspect.Type]:
    if not isinstance(kind, inspect.StructType):
        return {}
    # TOML has no null: an optional setting is one that is left out.
    return {
        field.name: field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
        for field in kind.fields
    }


def _fits(value: Any, kind: inspect.Type) -> bool:
    match kind:
        case inspect.LiteralType():
            return value in kind.values
        case inspect.VarTupleType():
            return isinstance(value, list) and all(_fits(item, kind.item_type) for item in value)
        case inspect.BoolType():
            return isinstance(value, bool)
        case inspect.IntType():
            return type(value) is int and (kind.ge or 0) <= value < 2**63
        case inspect.FloatType():
            return type(value) in (int, float) and 0 < value < 2**63
        case inspect.StrType():
            return (
                isinstance(value, str)
                and len(value) >= (kind.min_length or 0)
                and re.search(kind.pattern or "", value) is not None
            )
    raise AssertionError(f"no check for {kind}")


def _advise(key: Key, siblings: Iterable[str]) -> str:
    if key[-1].lower() in ("key", "api_key", "apikey"):
        return " Keys are not kept in this file: run `outlast config key PROVIDER`."
    for other in _fixed_keys(_ROOT, ()):
        if other[-1] == key[-1]:
            where = f"under [{spell(other[:-1])}]" if other[:-1] else "above the first [table]"
            return f" {key[-1]} belongs {where}."
    known = f" Known here: {', '.join(siblings)}." if siblings else ""
    return _suggest(key[-1], siblings) or known


def _fixed_keys(kind: inspect.Type, above: Key) -> Iterator[Key]:
    for name, inner in _fields(kind).items():
        yield (*above, name)
        yield from _fixed_keys(inner, (*above, name))


def _suggest(word: str, choices: Iterable[object]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower()[:100], list(map(str, choices)), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _show(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= 60 else text[:57] + "..."


def _syntax_message(error: str, text: str, path: str) -> str:
    cause, _, where = error.partition(" (at ")
    lines = text.split("\n")
    number = int(found[0]) if (found := re.search(r"\d+", where)) else len(lines)
    line = lines[number - 1]
    if re.search("[“”‘’]", line):
        advice = ' Replace the curly quotes with plain ones (").'
    elif line.startswith("```"):
        advice = " Remove the lines of backquotes."
    elif "\\" in line:
        advice = " Put a path with backslashes in single quotes."
    elif odd := re.search(r"[^\t\r -~]", line):
        advice = f" The line holds the character U+{ord(odd[0]):04X}: retype it."
    else:
        advice = ' Settings look like name = "text", name = 12 or name = ["a", "b"].'
    return f"{path}:{number}: not valid TOML: {cause}.{advice}"
