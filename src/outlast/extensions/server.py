"""One running source of tools. The keeper owns its process, which outlives a killed host."""

import asyncio
import contextlib
import os
from typing import TYPE_CHECKING, Any

from outlast.errors import OutlastError, StorageError, ToolError
from outlast.extensions import content, end_servers
from outlast.extensions.channel import Channel, Closed
from outlast.extensions.launching import known_secrets, plan_launch
from outlast.extensions.sources import OWN_TOOLS, Source, digest_of
from outlast.faults import fault_point
from outlast.journal.events import Decided
from outlast.journal.events.extensions import Offer, ServerLaunched, ServerListed
from outlast.process import spool
from outlast.process.records import Exit

if TYPE_CHECKING:
    from outlast.agent.session import Session

_PAGE_LIMIT = 50
_LOG_BYTES, _LOG_LINES = 1500, 15


class _Lost(ToolError):
    """Its wrapper or the keeper died while it was starting."""


class Server:
    def __init__(self, session: Session, source: Source) -> None:
        self.session, self.source = session, source
        self.problems: list[str] = []  # for the user, from its latest start
        self.channel: Channel | None = None
        key = f"server:{session.id}:{source.name}"
        latest = session.journal.read(key=key, types=[ServerListed], limit=1, newest_first=True)
        self.listed = latest[0] if latest else None

    @property
    def knows_its_tools(self) -> bool:
        return self.listed is not None and self.listed.digest == self.source.digest

    @property
    def secrets(self) -> tuple[str, ...]:
        return known_secrets(self.session, self.source)

    async def connect(self) -> Channel:
        """The running server, started anew if it died or its definition or sandbox changed."""
        is_current = self.listed and self.knows_its_tools and self.listed.sandbox == self._sandbox()
        if is_current and (channel := await self.attach()):
            return channel
        await self.stop()
        try:
            with contextlib.suppress(_Lost):
                return await self._start()
            return await self._start()
        except StorageError:  # no fault of the server's, so the session must not go on without it
            raise
        except OutlastError as error:
            await self.stop()
            cause = content.present(str(error), self.secrets)
            raise ToolError(f"{self.source.label} did not start: {cause}") from None

    async def attach(self) -> Channel | None:
        """The process that was last ready, if it still runs."""
        if self.channel is None and self.listed:
            channel = Channel(stateless=self.listed.stateless)
            keeper = self.session.runtime.keeper
            if pipe := await keeper.attach_pipe(
                self.listed.launch, channel.on_line, channel.on_close
            ):
                channel.send_line, self.channel = pipe.send, channel
        return self.channel if self.channel and not self.channel.closed else None

    async def stop(self) -> None:
        self.channel = None
        await end_servers(self.session, self.source.name)

    async def list_again(self, channel: Channel) -> None:
        assert self.listed is not None
        async with asyncio.timeout(self.source.grants.start_timeout_s):
            offers = await self._list(channel)
        if offers != self.listed.offers:
            self._record(self.listed.launch, channel, offers, self.listed.instructions)

    def last_words(self, launch_id: str) -> str:
        """The end of what it wrote to stderr, to add to a message."""
        output = self._log(launch_id)
        return f" It printed:\n{output}" if output else ""

    def _log(self, launch_id: str) -> str:
        home = self.session.home
        return spool.summarize(home, launch_id, _LOG_BYTES, _LOG_LINES, stream="err").text.strip()

    async def _start(self) -> Channel:
        session, source = self.session, self.source
        launch_id = f"{session.id}-server-{os.urandom(4).hex()}"
        launch, extra = plan_launch(session, source, launch_id)
        if source.is_confined:
            sandboxes = session.runtime.sandboxes
            launch = await sandboxes.confine(
                session,
                launch,
                command=source.label,
                trusted=True,
                writable=source.grants.writable,
                domains=source.grants.domains,
            )
        session.record(ServerLaunched(source.name, launch_id))
        await session.journal.commit()
        channel = Channel()
        fault_point("extensions.start.before")
        pipe = await session.runtime.keeper.open_pipe(launch, channel.on_line, channel.on_close)
        fault_point("extensions.start.after")
        channel.send_line = pipe.send
        handshake = asyncio.create_task(self._shake_hands(launch_id, channel, extra))
        try:
            if not await self._ends_in_time(handshake):
                raise ToolError(self._too_slow() + self.last_words(launch_id))
            await handshake
        except Closed:
            exit = await session.runtime.keeper.wait(launch_id)
            if exit is None or exit.ended:
                raise _Lost(f"it was stopped.{self.last_words(launch_id)}") from None
            if "remote" in extra and (cause := self._log(launch_id)):
                raise ToolError(f"its URL cannot be used. {cause}") from None
            raise ToolError(f"it {how_it_ended(exit)}.{self.last_words(launch_id)}") from None
        finally:
            handshake.cancel()
        return channel

    async def _shake_hands(self, launch_id: str, channel: Channel, extra: dict[str, Any]) -> None:
        greeting = await channel.greet(extra)
        is_worker = self.source.name == OWN_TOOLS
        self.problems = content.redact(greeting["problems"], self.secrets) if is_worker else []
        offers = await self._list(channel) if _offers_tools(greeting) else ()
        instructions = content.redact(str(greeting.get("instructions") or ""), self.secrets)
        self.channel = channel
        self._record(launch_id, channel, offers, instructions[: content.DESCRIPTION_LIMIT])

    async def _ends_in_time(self, handshake: asyncio.Task[None]) -> bool:
        """Time spent waiting for a person, as when `npx` needs a domain, does not count."""
        session = self.session
        while True:
            since = session.state.seq
            await asyncio.wait([handshake], timeout=self.source.grants.start_timeout_s)
            if handshake.done():
                return True
            answered = session.journal.read(session=session.id, types=[Decided], after=since)
            if not (answered or session.state.approvals):
                return False

    async def _list(self, channel: Channel) -> tuple[Offer, ...]:
        offers: dict[str, Offer] = {}
        position: dict[str, Any] = {}
        secrets = self.secrets
        channel.tools_changed = False
        for _ in range(_PAGE_LIMIT):
            page = await channel.request("tools/list", position)
            entries = page.get("tools")
            for entry in entries if isinstance(entries, list) else ():
                try:
                    listing = content.redact(entry, secrets)
                    offer = content.to_offer(listing, users_own=self.source.name == OWN_TOOLS)
                    offers[offer.name] = offer
                except (ValueError, RecursionError) as error:
                    self.problems.append(f"{self.source.label} has an unusable tool: {error}.")
            if not page.get("nextCursor"):
                break
            position = {"cursor": page["nextCursor"]}
        return tuple(offers.values())

    def _record(
        self, launch_id: str, channel: Channel, offers: tuple[Offer, ...], instructions: str
    ) -> None:
        source = self.source
        listed = ServerListed(
            source.name,
            launch_id,
            source.digest,
            self._sandbox(),
            offers,
            instructions,
            channel.stateless,
        )
        self.listed = self.session.record(listed)

    def _sandbox(self) -> str:
        settings = self.session.settings
        policy = (settings.sandbox, settings.backend, self.session.config.sandbox)
        return digest_of(settings.workspace, policy if self.source.is_confined else None)

    def _too_slow(self) -> str:
        limit_s = self.source.grants.start_timeout_s
        longer = self.source.command_to_set("start_timeout_s", f"{limit_s * 4:g}")
        return f"it gave no answer in {limit_s:g} s. If it needs longer: {longer}."


def how_it_ended(exit: Exit | None) -> str:
    if exit is None or exit.ended:
        return "was stopped"
    if exit.start_error:
        return f"could not be run: {exit.start_error}"
    return f"was killed by signal {exit.signal}" if exit.signal else f"exited with code {exit.code}"


def _offers_tools(greeting: dict[str, Any]) -> bool:
    capabilities = greeting.get("capabilities")
    return isinstance(capabilities, dict) and "tools" in capabilities
