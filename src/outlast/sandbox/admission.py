"""Lets a backend be used only after a real probe, and again only while its binary is unchanged."""

import asyncio
import os
from collections.abc import Callable, Mapping

from outlast.errors import Refused
from outlast.home import Home
from outlast.sandbox import probe
from outlast.sandbox.backend import Backend, find_backend
from outlast.sandbox.gateway import PRIVATE_PROXY_PORT
from outlast.sandbox.gateway.link import GatewayLink

_GATEWAY_ATTEMPTS = 5


def refusal(name: str, cause: object) -> Refused:
    because = str(cause).rstrip(".")
    return Refused(
        f"The {name} sandbox does not work here, so nothing ran: {because}. {probe.ways_on(name)}"
    )


class Admitted:
    """One version of one backend's binary, with its probe under way or over."""

    def __init__(self, backend: Backend, gateway: GatewayLink, home: Home) -> None:
        self.backend, self.gateway = backend, gateway
        self.stamp = _stamp(backend.program)
        self._home = home
        self.started = asyncio.create_task(self._start())
        self.probed = asyncio.create_task(self._probe())
        self._overlay: asyncio.Task[str | None] | None = None

    async def _connect(self) -> None:
        private = "loopback" in self.backend.enforces
        await self.gateway.start(self.backend.program if private else None)

    async def open_network(self, session_id: str) -> int:
        """Returns the port of the session's proxy. A gateway that has died is replaced."""
        for _ in range(_GATEWAY_ATTEMPTS):
            try:
                await self._connect()
            except Refused as error:
                raise refusal(self.backend.name, error) from None
            if "loopback" in self.backend.enforces:  # it is made when a command joins it
                return PRIVATE_PROXY_PORT
            if port := await self.gateway.call("open", session_id):
                return int(port)
        raise refusal(self.backend.name, f"its gateway keeps ending; see {self.gateway.log}")

    async def overlay_scratch(self) -> str | None:
        if self._overlay is None or (self._overlay.done() and self._overlay.exception()):
            self._overlay = asyncio.create_task(self._try_overlays())
        return await asyncio.shield(self._overlay)

    async def _try_overlays(self) -> str | None:
        await self.open_network("probe")
        return await probe.find_scratch(self.backend, self.gateway, self._home.work)

    async def _start(self) -> str:
        try:
            await probe.try_to_start(self.backend)
        except Refused as error:
            return str(error)
        return ""

    async def _probe(self) -> str:
        if cause := await self.started:
            return cause
        try:
            await self._connect()
            await probe.try_protections(self.backend, self.gateway, self._home.work)
        except (Refused, OSError) as error:
            return str(error)
        return ""


class Admission:
    def __init__(self, home: Home, gateway_for: Callable[[str], GatewayLink]) -> None:
        self._home, self._gateway_for = home, gateway_for
        self._found: dict[tuple[object, ...], Admitted] = {}
        self._by_program: dict[tuple[object, ...], Admitted] = {}

    async def admit(
        self, name: str, env: Mapping[str, str], untrusted: tuple[str, ...], *, fully: bool
    ) -> Admitted:
        """Unless `fully`, it returns once the backend can start, and the probe goes on behind."""
        try:
            admitted = self._find(name, env, untrusted)
            verdict = admitted.probed if fully or admitted.probed.done() else admitted.started
            if cause := verdict.result() if verdict.done() else await asyncio.shield(verdict):
                self.doubt()  # so that the next attempt notices a repair
                raise Refused(cause)
        except Refused as error:
            raise refusal(name, error) from None
        return admitted

    def doubt(self) -> None:
        self._found.clear()
        self._by_program.clear()

    async def close(self) -> None:
        await asyncio.gather(*(admitted.probed for admitted in self._by_program.values()))

    def _find(self, name: str, env: Mapping[str, str], untrusted: tuple[str, ...]) -> Admitted:
        asked = (name, env.get("PATH"), untrusted)
        known = self._found.get(asked)
        if known is None or known.stamp != _stamp(known.backend.program):
            backend = find_backend(name, env, untrusted)
            version = (name, backend.program, _stamp(backend.program))
            if version not in self._by_program:
                self._by_program[version] = Admitted(backend, self._gateway_for(name), self._home)
            known = self._found[asked] = self._by_program[version]
        return known


def _stamp(program: str | None) -> tuple[int, ...]:
    try:
        status = os.stat(program) if program else None
    except OSError:
        return ()
    return (status.st_ino, status.st_size, status.st_ctime_ns) if status else ()
