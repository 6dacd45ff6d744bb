"""Outlast's Python API, and the plainer layer beneath it that every front end uses."""

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "AsyncTerminal",
    "Client",
    "Commit",
    "Completed",
    "Diff",
    "FileDiff",
    "Live",
    "Merged",
    "Screen",
    "Session",
    "SessionInfo",
    "Terminal",
    "TerminalInfo",
    "Undoing",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.client.api import (
        AsyncClient,
        AsyncSession,
        AsyncTerminal,
        Client,
        Commit,
        Completed,
        Diff,
        FileDiff,
        Live,
        Merged,
        Screen,
        Session,
        SessionInfo,
        Terminal,
        TerminalInfo,
        Undoing,
    )
else:

    def __getattr__(name: str) -> object:
        """Every command imports this package, so the API is loaded only on request."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from outlast.client import api

        return getattr(api, name)
