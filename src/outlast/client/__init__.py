"""The client that every front end uses, and the types of the Python API that is built on it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.client.api.asynchronous import AsyncSession as AsyncSession
    from outlast.client.api.asynchronous import AsyncTerminal as AsyncTerminal
    from outlast.client.api.results import Completed as Completed
    from outlast.client.api.results import Live as Live
    from outlast.client.api.results import Merged as Merged
    from outlast.client.api.review import Diff as Diff
    from outlast.client.api.session import Session as Session
    from outlast.client.api.terminal import Screen as Screen
    from outlast.client.api.terminal import Terminal as Terminal
    from outlast.client.api.terminal import TerminalInfo as TerminalInfo
    from outlast.journal.summary import SessionInfo as SessionInfo
    from outlast.workspace.commits import Commit as Commit
    from outlast.workspace.review import FileDiff as FileDiff
    from outlast.workspace.undo import Undoing as Undoing
else:
    _NAMES = {
        "outlast.client.api.asynchronous": ("AsyncSession", "AsyncTerminal"),
        "outlast.client.api.results": ("Completed", "Live", "Merged", "SessionInfo"),
        "outlast.client.api.review": ("Commit", "Diff", "FileDiff", "Undoing"),
        "outlast.client.api.session": ("Session",),
        "outlast.client.api.terminal": ("Screen", "Terminal", "TerminalInfo"),
    }

    def __getattr__(name: str) -> object:
        """Every command imports this package, so the API is loaded on request."""
        for module, names in _NAMES.items():
            if name in names:
                return getattr(__import__(module, fromlist=[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
