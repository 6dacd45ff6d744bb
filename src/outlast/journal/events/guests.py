"""Agents that call tools through `outlast mcp`."""

from outlast.journal.events.base import Event


class Handed(Event):
    """These calls' results, and the mail on them, were passed to the guest."""

    calls: tuple[str, ...]
