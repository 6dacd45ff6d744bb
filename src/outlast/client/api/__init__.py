"""The typed API. Its logic is in the blocking classes; the async ones run that on threads."""

from outlast.client.api.asynchronous import AsyncClient, AsyncSession, AsyncTerminal
from outlast.client.api.client import Client
from outlast.client.api.results import Completed, Diff, Live, Merged, Screen, TerminalInfo
from outlast.client.api.session import Session
from outlast.client.api.terminal import Terminal
from outlast.journal.summary import SessionInfo
from outlast.workspace.commits import Commit
from outlast.workspace.review import FileDiff
from outlast.workspace.undo import Undoing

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
