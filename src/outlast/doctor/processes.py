"""Probes of commands and terminals, through a keeper that serves a scratch home."""

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from typing import Any

from outlast.doctor.findings import Finding, attempt, expect, unavailable, weakened, working
from outlast.doctor.system import PATIENCE_S
from outlast.home import Home
from outlast.process import spool
from outlast.process.identity import identities
from outlast.process.link import KeeperLink
from outlast.process.records import Launch
from outlast.process.shells import choose_shell

_TRIAL = [sys.executable, "-P", "-m", "outlast.doctor.trial"]


def probe_processes(scratch: str, shell: str | None, env: Mapping[str, str]) -> list[Finding]:
    with contextlib.closing(_Bench(scratch, env)) as bench:
        return [
            *attempt(
                ["shell"],
                "Choose another with `outlast config set shell NAME`.",
                lambda: bench.probe_shell(shell),
            ),
            *attempt(
                ["process trees"],
                "Check the limit on processes, and software that restricts them.",
                bench.probe_trees,
            ),
            *attempt(
                ["terminals", "terminal attach", "terminal resize"],
                "Terminals need /dev/ptmx, or Windows 10 1809 or later.",
                bench.probe_terminals,
                blocks=False,
            ),
        ]


class _Bench:
    def __init__(self, scratch: str, env: Mapping[str, str]) -> None:
        self._scratch, self._env = scratch, env
        self._home = Home(os.path.join(scratch, "home"))
        self._runner = asyncio.Runner()
        self._keeper = KeeperLink(self._home, lambda _: None)

    def close(self) -> None:
        with contextlib.closing(self._runner):
            self._runner.run(self._keeper.close(stop_keeper=True))

    def probe_shell(self, preference: str | None) -> Iterator[Finding]:
        shell = choose_shell(preference, self._env)
        code, output = self._run("echo", shell.argv('echo "é █"'))
        expect(code == 0 and "é █" in output, f"{shell.name} answered an echo with {output!r}.")
        expect(self._run("exit", shell.argv("exit 3"))[0] == 3, f"{shell.name} lost an exit code.")
        if self._run("chain", shell.argv("echo a && echo b\nexit 3"))[0] == 3:
            yield working("shell", shell.name)
        else:
            yield weakened("shell", shell.name, "Install PowerShell 7, or choose git-bash.")

    def probe_trees(self) -> Iterator[Finding]:
        code, output = self._run("tree", [*_TRIAL, "escape"])
        expect(code == 0 and output.isdecimal(), f"A trial command failed: {output}")
        pid = int(output)
        started = identities.started(pid)
        expect(started, "A command's child did not outlive it.")
        self._await(self._keeper.end("tree"))
        if started and identities.started(pid) == started:
            identities.kill(pid, started)
            yield weakened(
                "process trees",
                "A process that leaves its session, clears its environment and loses its parent "
                "is not found, so it is not stopped.",
                "Run servers in the foreground of a job or terminal, not as daemons.",
            )
        else:
            yield working("process trees")

    def probe_terminals(self) -> Iterator[Finding]:
        launch = self._launch("terminal", [*_TRIAL, "converse"])
        self._await(self._keeper.open_terminal(launch, 80, 24, "doctor"))
        self._await_screen("ready>")
        self._ask_terminal("type", text="hello\n")
        self._await_screen("line=hello;")
        yield working("terminals")
        self._await_screen("raw>")
        self._ask_terminal("resize_terminal", columns=100, rows=30)
        self._ask_terminal("read_terminal", quiet_s=0.2, timeout_s=2)  # a console resizes apart
        self._ask_terminal("type", text="k")
        columns = self._await_screen(r"key=k; columns=(\d+);")[1]
        yield working("terminal attach")
        if columns == "100":
            yield working("terminal resize")
        else:
            detail = "A program did not see its terminal's new size."
            fix = "Open terminals at the size that you need."
            yield unavailable("terminal resize", detail, fix, blocks=False)

    def _await_screen(self, pattern: str) -> re.Match[str]:
        seen_bytes = 0
        while True:
            read = self._ask_terminal("read_terminal", after=seen_bytes, timeout_s=PATIENCE_S / 2)
            if found := re.search(pattern, screen := str(read["text"])):
                return found
            expect(read["running"] and read["settled"], f"A trial terminal stopped at {screen!r}.")
            seen_bytes = read["output_bytes"]

    def _ask_terminal(self, operation: str, **fields: object) -> dict[str, Any]:
        return self._await(self._keeper.ask_terminal(operation, id="terminal", **fields))

    def _run(self, name: str, argv: Sequence[str]) -> tuple[int | None, str]:
        ending = self._await(self._keeper.run(self._launch(name, argv)))
        if ending is None or ending.start_error:
            return None, str(ending.start_error) if ending else "its wrapper died"
        return ending.code, spool.summarize(self._home, name, 2000, 20).text.strip()

    def _launch(self, name: str, argv: Sequence[str]) -> Launch:
        return Launch(name, "doctor", argv, self._scratch, self._env)

    def _await[T](self, work: Awaitable[T]) -> T:
        return self._runner.run(asyncio.wait_for(work, PATIENCE_S))
