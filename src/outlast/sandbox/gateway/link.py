"""The host's side of the gateway: starts it, rejoins it, and answers its questions."""

import asyncio
import contextlib
import itertools
import json
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from outlast.errors import Refused
from outlast.home import Home
from outlast.system import daemon, transport

if TYPE_CHECKING:
    from outlast.sandbox.gateway.proxy import Verdict

_START_LIMIT_S = 30
_KILLED = -9
_MOST_REPLACEMENTS = 5  # a dying gateway may still accept a connection, which then counts as one
_KEPT_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH")


class GatewayLink:
    def __init__(
        self,
        home: Home,
        backend: str,
        decide: Callable[[str, str, int], Awaitable[Verdict]],
        report: Callable[[str, str], None],
    ) -> None:
        self.address = transport.address(home.path, backend)
        self.python_env = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        self.log = home.join("gateway.log")
        self._bwrap: str | None = None
        self._losses = self._replacements_left = 0
        self._decide, self._report = decide, report
        self._line: asyncio.Transport | None = None
        self._reader: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._questions: dict[int, asyncio.Task[None]] = {}

    def entry(self, session: str, proxy_port: int = 0, ports: Sequence[int] = ()) -> dict[str, Any]:
        """What `entry.enter` needs to join the session's network."""
        join = {"session": session, "proxy_port": proxy_port, "granted_ports": list(ports)}
        return {"gateway": self.address, "join": join}

    async def rejoin(self) -> bool:
        """Connects to a gateway that is already running, if one is."""
        if self._line is None:
            lines = asyncio.StreamReader()
            with contextlib.suppress(OSError):
                self._line, _ = await transport.open(
                    self.address, lambda: asyncio.StreamReaderProtocol(lines)
                )
                self._send({"host": 1})
                self._reader = asyncio.create_task(self._read(lines))
        return self._line is not None

    async def start(self, bwrap: str | None) -> None:
        """If it then dies, it is replaced, for a command that may be on its way to it."""
        self._bwrap, self._replacements_left = bwrap, _MOST_REPLACEMENTS
        if self._line is None:
            await self._launch()

    async def _launch(self) -> None:
        async with self._connecting:
            child, loop = None, asyncio.get_running_loop()
            deadline = loop.time() + _START_LIMIT_S
            while not await self.rejoin():
                # It exits with 0 when another, which may itself be leaving, holds the lock.
                if child is None or child.poll() in (0, _KILLED):
                    arguments = [self.address, *filter(None, [self._bwrap])]
                    child = daemon.launch(
                        "outlast.sandbox.gateway",
                        arguments,
                        log_path=self.log,
                        env=self.python_env,
                    )
                elif child.poll() or loop.time() > deadline:
                    with open(self.log, encoding="utf-8", errors="replace") as log:
                        cause = log.read().strip().rpartition("\n")[2]
                    raise Refused(f"its gateway did not start: {cause}")
                await asyncio.sleep(0.005)

    async def call(self, action: str, session: str = "") -> Any:
        """The gateway's answer, or None if it is not running."""
        if self._line is None:
            return None
        number = next(self._numbers)
        self._calls[number] = asyncio.get_running_loop().create_future()
        self._send({"id": number, "do": action, "session": session})
        try:
            return await self._calls[number]
        finally:
            del self._calls[number]

    async def losses(self) -> int:
        """How often a gateway has gone. The round trip brings news of one that has just done so."""
        await self.call("ports")
        return self._losses

    async def close(self) -> None:
        """The gateway exits at once, or else after the last command that it serves."""
        self._replacements_left = 0
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.call("dismiss"), 2)
        if self._line is not None and self._reader is not None:
            self._line.close()
            await self._reader

    def _send(self, message: dict[str, Any]) -> None:
        if self._line is not None:
            self._line.write(json.dumps(message).encode() + b"\n")

    async def _read(self, lines: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                self._receive(json.loads(await lines.readuntil()))
        if self._line is not None:
            self._line.close()
        self._line = None
        self._losses += 1
        while self._questions:
            self._questions.popitem()[1].cancel()
        for number in self._calls:
            self._receive({"id": number, "result": None})
        if self._replacements_left:
            self._replacements_left -= 1
            with contextlib.suppress(Refused, OSError):  # the next command says why
                await self._launch()

    def _receive(self, message: dict[str, Any]) -> None:
        match message:
            case {"question": number, "subject": [session, host, port]}:
                answering = self._answer(number, session, host, port)
                self._questions[number] = asyncio.create_task(answering)
            case {"withdrawn": number} if number in self._questions:
                self._questions.pop(number).cancel()
            case {"blocked": text, "session": session}:
                self._report(session, text)
            case {"id": number} if (call := self._calls.get(number)) and not call.done():
                if "error" in message:
                    call.set_exception(Refused(f"The sandbox's gateway failed: {message['error']}"))
                else:
                    call.set_result(message["result"])

    async def _answer(self, number: int, session: str, host: str, port: int) -> None:
        verdict = await self._decide(session, host, port)
        self._questions.pop(number, None)
        self._send({"question": number, "verdict": verdict})
