"""`search`: ripgrep over the workspace, bounded, and blind to what the policy hides."""

import asyncio
import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from outlast.errors import ToolError
from outlast.process import spool
from outlast.process.records import Exit, Launch
from outlast.ripgrep import find_ripgrep
from outlast.sandbox import policy
from outlast.tools import commands
from outlast.tools.base import LIMIT_BYTES, Arguments, Call, Outcome, Tool
from outlast.workspace.ignore import IgnoreRules
from outlast.workspace.paths import for_reading
from outlast.workspace.versions import printable

LIMIT_MATCHES = 200
LIMIT_NAMES = 1000
LIMIT_COLUMNS = 400
TIMEOUT_S = 30
_SIZE_LIMIT = "100M"
_OPTIONS = ("--no-config", "--hidden", "--no-require-git", "--null", "--color=never")
_MATCH_OPTIONS = (
    *("--with-filename", "--no-heading", "--line-number", "--crlf"),
    *(f"--max-columns={LIMIT_COLUMNS}", "--max-columns-preview", f"--max-filesize={_SIZE_LIMIT}"),
)
_OUTPUT_BYTES = 32 * 1024 * 1024  # of which most may be filtered out
_BINARY_WARNING = re.compile(rb"[^\n]*: (WARNING: stopped searching )?binary file [^\n]*\n")
# An escape, a class, a repeated dot, a line break or U+FFFD.
_PATTERN_PIECE = re.compile(
    r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]?|\.(?=[*+])|[\n\ufffd]", re.DOTALL
)
_AS_STORED = {
    ".": "(?-u:.)",
    "\n": r"(?:\r?\n)",
    r"\n": r"(?:\r?\n)",
    "\ufffd": r"(?:\x{FFFD}|(?-u:[\x80-\xFF]))",
}


class SearchArguments(Arguments):
    pattern: Annotated[str, Meta(description="Regular expression; omit it to list files")] = ""
    glob: Annotated[str, Meta(description="Such as *.py or src/**/*.ts")] = ""
    path: Annotated[str, Meta(description="Folder or file")] = "."


class Search(Tool[SearchArguments, SearchArguments]):
    name = "search"
    description = "Find lines or files with ripgrep, skipping ignored files. Gives path:line:text."
    arguments = SearchArguments
    kind = "read"
    parallel = True

    async def perform(self, call: Call, plan: SearchArguments) -> Outcome:
        place = for_reading(call.session, plan.path or ".")
        if not os.path.isdir(place.real) and not os.path.isfile(place.real):
            raise ToolError(f"{place.shown} is no folder or file. Leave `path` out to search all.")
        if "\0" in plan.pattern + plan.glob:
            raise ToolError("`pattern` and `glob` cannot hold a NUL character. Write it as \\x00.")
        # ripgrep reads globs from its working folder.
        inside = place.inside
        folder = place.root if inside else place.real
        if not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        target = os.path.relpath(place.real, folder)
        rules = policy.for_session(call.session)
        globs = [plan.glob.removeprefix("./")] if plan.glob else []
        globs += ["!.git", *_exclusions(rules, folder, place.real)]
        # A glob that matches an ignored file overrides ripgrep's own rules, so ours are applied.
        ignore = IgnoreRules(folder) if plan.glob and inside else None
        if ignore and place.path and ignore.is_ignored(place.path, True):
            ignore = None
        if ignore:
            globs += [_exclude(n) for n in os.listdir(folder)[:500] if ignore.is_ignored(n, True)]
        argv = [os.path.realpath(find_ripgrep()), "--no-messages", *_OPTIONS]
        argv += [f"--glob={glob}" for glob in globs]
        if plan.pattern:
            argv += [*_MATCH_OPTIONS, f"--regexp={_for_raw_bytes(plan.pattern)}"]
            argv += ["--multiline"] * ("\n" in plan.pattern or "\\n" in plan.pattern)
        else:
            argv.append("--files")
        results = _Results(folder, rules, bool(plan.pattern), inside, ignore)
        launch = await _confined(call, [*argv, "--", target], folder, place.real)
        return results.outcome(await _run(call, launch, results))


def _for_raw_bytes(pattern: str) -> str:
    """The model sees LF for CRLF, and U+FFFD for a byte that is not UTF-8. ripgrep does not."""
    return _PATTERN_PIECE.sub(lambda piece: _AS_STORED.get(piece[0], piece[0]), pattern)


async def _confined(call: Call, argv: list[str], folder: str, target: str) -> Launch:
    """Unconfined, it could be led to a hidden file by a job that swaps a folder for a link."""
    session = call.session
    launch = commands.launch_for(call, argv, TIMEOUT_S)
    launch = dataclasses.replace(launch, cwd=folder, head_bytes=_OUTPUT_BYTES)
    return await session.runtime.sandboxes.confine(
        session, launch, command="search", trusted=True, readable=(argv[0], target)
    )


async def _run(call: Call, launch: Launch, results: _Results) -> Exit | None:
    home, keeper = call.session.home, call.session.runtime.keeper
    offset, state = 0, "running"
    try:
        await keeper.start(launch)
        while state == "running" and not results.is_full:
            state = await keeper.wait_output(launch.id, offset)
            while not results.is_full:
                chunk, end = spool.read(home, launch.id, offset, 65_536)
                if not chunk:
                    break
                if end > _OUTPUT_BYTES:
                    results.is_full = True
                    break
                await asyncio.to_thread(results.take, chunk)
                offset = end
    finally:
        if state == "running":
            await keeper.end(launch.id, force=True)
        commands.drop_once_stored(call, keep_output=False)
    return await keeper.wait(launch.id)


def _exclusions(rules: policy.Policy, folder: str, target: str) -> Iterator[str]:
    """These only save time: each result is checked as well."""
    for hidden in (*rules.hidden, "/proc", "/dev", "/sys"):
        holds_workspace = policy.within(rules.workspace, hidden)
        if policy.within(hidden, target) and hidden != target and not holds_workspace:
            yield _exclude(os.path.relpath(hidden, folder).replace(os.sep, "/"))


def _exclude(folder: str) -> str:
    return "!/" + re.sub(r"[*?\[{}\\]", r"[\g<0>]", printable(folder)) + "/"


class _Results:
    """What is to be shown of ripgrep's output, which is taken in as it comes."""

    def __init__(
        self,
        folder: str,
        rules: policy.Policy,
        matching: bool,
        relative: bool,
        ignore: IgnoreRules | None,
    ) -> None:
        self._folder, self._rules = folder, rules
        self._matching, self._relative, self._ignore = matching, relative, ignore
        self._record = re.compile(rb"([^\0]*)\0(\d+:[^\n]*)\n" if matching else rb"([^\0]*)\0()")
        self._found: list[tuple[str, str]] = []  # each path, and its line
        self._pending, self._room_bytes = b"", LIMIT_BYTES
        self.is_full = False

    def take(self, chunk: bytes) -> None:
        pending, done = self._pending + chunk, 0
        while match := self._record.match(pending, done):
            done = match.end()
            path = os.path.normpath(os.fsdecode(_BINARY_WARNING.sub(b"", match[1])))
            real = os.path.join(self._folder, path)
            if self._rules.read_rule(real) or self._is_ignored(path):
                continue
            line = printable((path if self._relative else real).replace(os.sep, "/"))
            if self._matching:
                line += ":" + match[2].rstrip(b"\r").decode(errors="replace")
            self._room_bytes -= len(line.encode()) + 1
            most = LIMIT_MATCHES if self._matching else LIMIT_NAMES
            if self._room_bytes < 0 or len(self._found) == most:
                self.is_full = True
                return
            self._found.append((path, line))
        self._pending = pending[done:]

    def outcome(self, ending: Exit | None) -> Outcome:
        if ending is None:
            raise ToolError("ripgrep was lost before it finished. Search again.")
        if ending.start_error:
            raise ToolError(f"Cannot run ripgrep: {ending.start_error}. Shorten `pattern`.")
        lines = [line for _, line in sorted(self._found, key=lambda pair: pair[0])]
        if self.is_full or ending.timed_out:
            why = "There are more" if self.is_full else f"Stopped after {TIMEOUT_S} s"
            lines.append(f"[{why}. Narrow the search with `pattern`, `glob` or `path`.]")
        elif ending.code is None:
            raise ToolError("ripgrep was killed before it finished. Search again.")
        rest = _BINARY_WARNING.sub(b"", self._pending).replace(b"\0", b" ")
        if not lines and (complaint := rest.decode(errors="replace").strip()):
            raise ToolError(f"{complaint[:2000]}\nCheck `pattern` (escape ( [ {{ .) and `glob`.")
        nothing = (
            f"No matches. Ignored and binary files, and those over {_SIZE_LIMIT}B, are skipped."
        )
        return Outcome("\n".join(lines) or nothing)

    def _is_ignored(self, path: str) -> bool:
        return bool(self._ignore and self._ignore.is_ignored(path.replace(os.sep, "/"), False))


TOOL = Search()
