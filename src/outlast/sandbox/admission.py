"""Lets a backend be used only after a real probe, and again only while its binary is unchanged."""

import asyncio
import errno
import os
from collections.abc import Awaitable, Callable, Mapping

from outlast.errors import OutlastError, Refused, StorageError
from outlast.home import Home
from outlast.sandbox import probe
from outlast.sandbox.backend import Backend, find_backend
from outlast.sandbox.gateway import PRIVATE_PROXY_PORT
from outlast.sandbox.gateway.link import GatewayLink

_GATEWAY_ATTEMPTS = 5
_PROBE_DELAY_S = 0.3  # by then the first model request has left, and the model is thinking
_DISK_FAULTS = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EIO)]


def refusal(name: str, cause: object) -> OutlastError:
    because = str(cause).rstrip(".")
    # The cause is often another process's last line. bubblewrap says ENOSPC of namespace limits.
    if any(fault in because for fault in _DISK_FAULTS) and "namespace" not in because:
        return StorageError(
            f"The sandbox could not be set up, so nothing ran: {because}. Make room on the disk "
            "that holds Outlast's home, and try again."
        )
    return Refused(
        f"The {name} sandbox does not work here, so nothing ran: {because}. {probe.ways_on(name)}"
    )


class Admitted:
    """One version of one backend's binary, with its probe under way or over."""

    def __init__(self, backend: Backend, gateway: GatewayLink, home: Home) -> None:
        self.backend, self.gateway = backend, gateway
        self.stamp = _stamp(backend.program)
        self._home = home
        loop = asyncio.get_running_loop()
        self._started = loop.run_in_executor(None, self._start)
        self._probed: asyncio.Task[str] | None = None
        self._timer = loop.call_later(_PROBE_DELAY_S, self.verdict, True)
        self._overlay: asyncio.Task[str | None] | None = None

    def verdict(self, fully: bool) -> asyncio.Future[str]:
        """Why it does not work, or "". Unless `fully`, it may say only that it can start."""
        if fully and self._probed is None:
            self._probed = asyncio.create_task(self._undisturbed(self._probe))
        return self._probed if self._probed and (fully or self._probed.done()) else self._started

    def has_failed(self) -> bool:
        return (verdict := self.verdict(fully=False)).done() and bool(verdict.result())

    def drop(self) -> None:
        self._timer.cancel()

    async def close(self) -> None:
        self.drop()
        await (self._probed or self._started)

    async def _connect(self) -> None:
        private = "loopback" in self.backend.enforces
        await self.gateway.start(self.backend.program if private else None)

    async def ensure_gateway(self) -> None:
        try:
            await self._connect()
        except (Refused, OSError) as error:
            raise refusal(self.backend.name, error) from None

    async def open_network(self, session_id: str) -> int:
        """Returns the port of the session's proxy. A gateway that has died is replaced."""
        for _ in range(_GATEWAY_ATTEMPTS):
            await self.ensure_gateway()
            if "loopback" in self.backend.enforces:  # it is made when a command joins it
                return PRIVATE_PROXY_PORT
            if port := await self.gateway.call("open", session_id):
                return int(port)
        raise refusal(self.backend.name, f"its gateway keeps ending; see {self.gateway.log}")

    async def overlay_scratch(self) -> str | None:
        if self._overlay is None or (self._overlay.done() and self._overlay.exception()):
            self._overlay = asyncio.create_task(self._undisturbed(self._try_overlays))
        return await asyncio.shield(self._overlay)

    async def _undisturbed[T](self, trial: Callable[[], Awaitable[T]]) -> T:
        """A trial during which the gateway died says nothing of the backend."""
        for _ in range(_GATEWAY_ATTEMPTS):
            before = await self.gateway.losses()
            found = await trial()
            if await self.gateway.losses() == before:
                break
        return found

    async def _try_overlays(self) -> str | None:
        await self.open_network("probe")
        return await probe.find_scratch(self.backend, self.gateway, self._home.work)

    def _start(self) -> str:
        try:
            probe.try_to_start(self.backend)
        except Refused as error:
            return str(error)
        return ""

    async def _probe(self) -> str:
        if cause := await self._started:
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
        self,
        name: str,
        env: Mapping[str, str],
        untrusted: tuple[str, ...],
        *,
        fully: bool,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Admitted:
        """Unless `fully`, it returns once the backend can start, and the probe goes on behind."""
        try:
            admitted = self._find(name, env, untrusted)
            verdict = admitted.verdict(fully)
            meanwhile()
            if cause := verdict.result() if verdict.done() else await asyncio.shield(verdict):
                raise Refused(cause)
        except Refused as error:
            raise refusal(name, error) from None
        return admitted

    def doubt(self) -> None:
        for admitted in self._by_program.values():
            admitted.drop()
        self._found.clear()
        self._by_program.clear()

    async def close(self) -> None:
        await asyncio.gather(*(admitted.close() for admitted in self._by_program.values()))

    def _find(self, name: str, env: Mapping[str, str], untrusted: tuple[str, ...]) -> Admitted:
        if any(admitted.has_failed() for admitted in self._by_program.values()):
            self.doubt()  # the cause may have passed, or been repaired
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
