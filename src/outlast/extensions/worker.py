"""The process that holds the user's own tools for one session. It outlives a killed host.

It answers a small part of MCP, one request at a time. A call's id names it for good: asked
again, by the next host, the worker sends the result that it has and does not run it twice.
"""

import functools
import importlib
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import msgspec

from outlast.extensions.functions import Function
from outlast.extensions.marking import mark_of

ENTRY_POINT_GROUP = "outlast.tools"
_RESULTS_KEPT = 16
_RESULT_LIMIT_CHARS = 1_000_000


class Worker:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.problems: list[str] = []
        self.results: dict[str, dict[str, Any]] = {}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        params = request["params"]
        if request["method"] == "initialize":
            self._load(**params["sources"])
            return {"capabilities": {"tools": {}}, "problems": self.problems}
        if request["method"] == "tools/list":
            return {"tools": [function.listing for function in self.functions.values()]}
        if request["id"] not in self.results:
            self.results[request["id"]] = self._call(params["name"], params["arguments"])
            if len(self.results) > _RESULTS_KEPT:
                del self.results[next(iter(self.results))]
        return self.results[request["id"]]

    def _call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        text, failed = f"The tool {name} no longer exists.", True
        if name in self.functions:
            text, failed = self.functions[name].call(arguments, lambda work: _runner().run(work))
        if (dropped := len(text) - _RESULT_LIMIT_CHARS) > 0:
            half = _RESULT_LIMIT_CHARS // 2
            text = f"{text[:half]}\n[{dropped} characters left out]\n{text[-half:]}"
        text = text.encode(errors="replace").decode()
        return {"content": [{"type": "text", "text": text}], "isError": failed}

    def _load(self, files: dict[str, str], modules: list[str], entry_points: bool) -> None:
        for path, source in files.items():
            self._add(path, functools.partial(_import_source, path, source))
        for name in modules:
            self._add(name, functools.partial(_import_name, name))
        if entry_points:
            from importlib import metadata

            for point in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=str):
                self._add(point.value, point.load)

    def _add(self, origin: str, load: Callable[[], Any]) -> None:
        try:
            loaded = load()
            values: Iterable[Any] = (
                vars(loaded).values() if isinstance(loaded, types.ModuleType) else [loaded]
            )
            marked = [(value, mark) for value in list(values) if (mark := mark_of(value))]
            if not marked:
                raise LookupError("nothing in it is marked with @outlast.extensions.tool")
        except (Exception, SystemExit) as error:  # noqa: BLE001 - importing runs the user's code
            self.problems.append(f"The tools in {origin} were left out: {_explain(error)}")
            return
        for value, mark in marked:
            try:
                function = Function(value, mark)
                if self.functions.setdefault(mark.name, function).function is not value:
                    raise TypeError("another tool has that name")
            except (TypeError, NameError) as error:
                self.problems.append(f"The tool {mark.name} in {origin} was left out: {error}.")


def _import_source(path: str, source: str) -> types.ModuleType:
    """The host sends the text, since a file in the home is hidden from this process."""
    name = "outlast_tools_" + os.path.basename(path).removesuffix(".py")
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    sys.path.append(os.path.dirname(path))
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _import_name(name: str) -> object:
    module, _, function = name.partition(":")
    loaded = importlib.import_module(module)
    return getattr(loaded, function) if function else loaded


def _explain(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.name == "<module>" and frame.filename != __file__]
    where = f" ({own[-1].filename}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"


@functools.cache
def _runner() -> Any:
    """One loop for all calls, so that async clients made by one call serve the next."""
    import asyncio

    return asyncio.Runner()


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """What a tool or its children print or read must not touch the protocol."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, replies


def main() -> None:
    requests, replies = _take_pipes()
    worker = Worker()
    for line in requests:
        request = msgspec.json.decode(line)
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": worker.answer(request)}
            replies.write(msgspec.json.encode(reply) + b"\n")
            replies.flush()


if __name__ == "__main__":
    main()
