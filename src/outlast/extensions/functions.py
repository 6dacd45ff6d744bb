"""One of the user's functions as a tool: its schema, and a call of it. Runs in the worker."""

import contextlib
import inspect
import os
import pathlib
import traceback
import typing
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import docstring_parser
import msgspec

from outlast.errors import ToolError
from outlast.extensions.marking import Mark


class Function:
    def __init__(self, function: Callable[..., Any], mark: Mark) -> None:
        self.function, self.mark = function, mark
        self.arguments = _arguments(function)
        self.listing = self._describe()

    def _describe(self) -> dict[str, Any]:
        docstring = docstring_parser.parse(inspect.getdoc(self.function) or "")
        description = (docstring.description or "").strip()
        if not description:
            raise TypeError(f"{self.mark.name} needs a docstring: the model reads it")
        whole = msgspec.json.schema(self.arguments, schema_hook=_describe_path)
        schema = whole["$defs"].pop(whole["$ref"].rpartition("/")[2])
        del schema["title"]
        if whole["$defs"]:
            schema["$defs"] = whole["$defs"]
        for parameter in docstring.params:
            if parameter.description and parameter.arg_name in schema["properties"]:
                field = schema["properties"][parameter.arg_name]
                field.setdefault("description", parameter.description)
        return {
            "name": self.mark.name,
            "description": description,
            "inputSchema": schema,
            "recovery": self.mark.recovery,
            "timeout_s": self.mark.timeout_s,
        }

    def call(self, given: dict[str, Any], run: Callable[[Any], Any]) -> tuple[str, bool]:
        """The result's text, and whether the call failed. `run` awaits a coroutine."""
        try:
            arguments = msgspec.convert(given, self.arguments, strict=False, dec_hook=_make_path)
        except msgspec.ValidationError as error:
            return f"Bad arguments: {error}. Nothing ran.", True
        try:
            with contextlib.chdir(os.curdir):  # the next call starts in the workspace too
                value = self.function(**msgspec.structs.asdict(arguments))
                if inspect.iscoroutine(value):
                    value = run(value)
                if inspect.isasyncgen(value):
                    value = run(_collect(value))
                elif isinstance(value, Iterator):
                    value = list(value)
            if value is None:
                return "Done.", False
            if isinstance(value, str):
                return value, False
            return msgspec.json.encode(value, enc_hook=str).decode(), False
        except ToolError as error:
            return str(error), True
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
            frames = error.__traceback__ and error.__traceback__.tb_next
            return "".join(traceback.format_exception(type(error), error, frames)), True


async def _collect(values: AsyncIterator[object]) -> list[object]:
    return [value async for value in values]


def _arguments(function: Callable[..., Any]) -> type[msgspec.Struct]:
    hints = typing.get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{function.__name__} must take `{parameter}` as one named argument")
        if name not in hints:
            raise TypeError(f"{function.__name__} needs a type for `{name}`, as in `{name}: str`")
        if parameter.default is parameter.empty:
            fields.append((name, hints[name]))
        elif isinstance(parameter.default, str | int | float | None):
            fields.append((name, hints[name], parameter.default))
        else:
            same = msgspec.field(default_factory=_always(parameter.default))
            fields.append((name, hints[name], same))
    return msgspec.defstruct("_Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _always(value: object) -> Callable[[], object]:
    return lambda: value


def _describe_path(kind: type) -> dict[str, Any]:
    if not issubclass(kind, pathlib.PurePath):
        raise TypeError(
            f"an argument cannot be a {kind.__name__}; use JSON's types, Path, Literal, an Enum, "
            "a dataclass or a TypedDict"
        )
    return {"type": "string"}


def _make_path(kind: type, value: Any) -> Any:
    return kind(value)
