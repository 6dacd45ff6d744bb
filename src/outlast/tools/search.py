"""`search`: ripgrep over the workspace, bounded, and blind to what the policy hides."""

import asyncio
import os
import re
import subprocess
import threading
from collections.abc import Iterator
from typing import IO, Annotated

from msgspec import Meta

from outlast.errors import ToolError
from outlast.ripgrep import find_ripgrep
from outlast.sandbox import policy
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
_PASSED = ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "SYSTEMROOT")
_BINARY_WARNING = re.compile(rb"[^\n]*: (WARNING: stopped searching )?binary file [^\n]*\n")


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
        folder = place.root if inside else os.path.dirname(place.real)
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
        argv = [find_ripgrep(), *_OPTIONS, *(f"--glob={glob}" for glob in globs)]
        if plan.pattern:
            argv += [*_MATCH_OPTIONS, f"--regexp={plan.pattern}"]
            argv += ["--multiline"] * ("\n" in plan.pattern or "\\n" in plan.pattern)
        else:
            argv.append("--files")
        run = _Run([*argv, "--", target], folder, rules, bool(plan.pattern), inside, ignore)
        # It runs unconfined, and a loader's path may lead into the workspace.
        env = {name: value for name, value in call.session.env.items() if name.upper() in _PASSED}
        try:
            return await asyncio.to_thread(run.outcome, env)
        finally:
            run.stop()


def _exclusions(rules: policy.Policy, folder: str, target: str) -> Iterator[str]:
    """These only save time: each result is checked as well."""
    for hidden in (*rules.hidden, "/proc", "/dev", "/sys"):
        holds_workspace = policy.within(rules.workspace, hidden)
        if policy.within(hidden, target) and hidden != target and not holds_workspace:
            yield _exclude(os.path.relpath(hidden, folder).replace(os.sep, "/"))


def _exclude(folder: str) -> str:
    return "!/" + re.sub(r"[*?\[{}\\]", r"[\g<0>]", printable(folder)) + "/"


class _Run:
    def __init__(
        self,
        argv: list[str],
        folder: str,
        rules: policy.Policy,
        matching: bool,
        relative: bool,
        ignore: IgnoreRules | None,
    ) -> None:
        self._argv, self._folder, self._rules = argv, folder, rules
        self._matching, self._relative, self._ignore = matching, relative, ignore
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        if self._process is not None:
            self._process.kill()

    def outcome(self, env: dict[str, str]) -> Outcome:
        try:
            self._process = process = subprocess.Popen(
                [self._argv[0], "--no-messages", *self._argv[1:]],
                cwd=self._folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise ToolError(f"Cannot run ripgrep: {error.strerror}. Shorten `pattern`.") from None
        timer = threading.Timer(0 if self._stopped else TIMEOUT_S, self.stop)
        with process:
            timer.start()
            try:
                assert process.stdout is not None
                found, complaint, cut = self._collect(process.stdout)
            finally:
                timer.cancel()
                process.kill()
        if complaint and not found and not self._stopped:
            raise ToolError(f"{complaint[:2000]}\nCheck `pattern` (escape ( [ {{ .) and `glob`.")
        lines = [line for _, line in sorted(found, key=lambda pair: pair[0])]
        if cut or self._stopped:
            why = "There are more" if cut else f"Stopped after {TIMEOUT_S} s"
            lines.append(f"[{why}. Narrow the search with `pattern`, `glob` or `path`.]")
        nothing = (
            f"No matches. Ignored and binary files, and those over {_SIZE_LIMIT}B, are skipped."
        )
        return Outcome("\n".join(lines) or nothing)

    def _is_ignored(self, path: str) -> bool:
        return bool(self._ignore and self._ignore.is_ignored(path.replace(os.sep, "/"), False))

    def _collect(self, output: IO[bytes]) -> tuple[list[tuple[str, str]], str, bool]:
        """Each path and line to show, what ripgrep complained of, and whether there was more."""
        record = re.compile(rb"([^\0]*)\0(\d+:[^\n]*)\n" if self._matching else rb"([^\0]*)\0()")
        found: list[tuple[str, str]] = []
        pending, room_bytes = b"", LIMIT_BYTES
        while chunk := os.read(output.fileno(), 65536):
            pending += chunk
            done = 0
            while match := record.match(pending, done):
                done = match.end()
                path = os.path.normpath(os.fsdecode(_BINARY_WARNING.sub(b"", match[1])))
                real = os.path.join(self._folder, path)
                if self._rules.read_rule(real) or self._is_ignored(path):
                    continue
                line = printable((path if self._relative else real).replace(os.sep, "/"))
                if self._matching:
                    line += ":" + match[2].rstrip(b"\r").decode(errors="replace")
                room_bytes -= len(line.encode()) + 1
                if room_bytes < 0 or len(found) == (LIMIT_MATCHES if match[2] else LIMIT_NAMES):
                    return found, "", True
                found.append((path, line))
            pending = pending[done:]
        pending = _BINARY_WARNING.sub(b"", pending)
        return found, pending.replace(b"\0", b" ").decode(errors="replace").strip(), False


TOOL = Search()
