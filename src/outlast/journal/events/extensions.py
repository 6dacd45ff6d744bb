"""MCP servers, and the worker that holds the user's own tools."""

from typing import Any

from msgspec import Struct

from outlast.journal.events.base import Event


class Offer(Struct, frozen=True, omit_defaults=True):
    """One tool, as its server lists it."""

    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False
    repeatable: bool = False  # only the user's own functions may say so
    timeout_s: float | None = None


class ServerJudged(Event):
    """Whether the user trusts this definition of a project's server. The latest one counts."""

    project: str
    name: str
    digest: str
    trusted: bool

    def lookup_key(self) -> str:
        return f"trust:{self.digest}:{self.project}"


class ServerLaunched(Event):
    """Committed before the process starts, so that no crash leaves one that nobody knows."""

    name: str
    launch: str

    def lookup_key(self) -> str:
        return f"servers:{self.session}"


class ServerListed(Event):
    """The server is ready. With this, the next host has its tools without asking."""

    name: str
    launch: str
    digest: str
    sandbox: str  # a digest of the policy that confines it
    offers: tuple[Offer, ...]
    instructions: str = ""
    stateless: bool = False

    def lookup_key(self) -> str:
        return f"server:{self.session}:{self.name}"
