"""Outlast runs coding agents, and carries on when it is killed. The API is in docs/python.md."""

__version__ = "0.1.0"
PROTOCOL_VERSION = 1  # between client and host; `host.*` methods work whatever it is
LIMIT_KEY_CHARS = 500  # of `exec --key`
LIMIT_FRAME_BYTES = 64 * 1024 * 1024  # of one request

__all__ = ["PROTOCOL_VERSION", "AsyncClient", "Client", "__version__", "errors", "events"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast import errors
    from outlast.client.api.asynchronous import AsyncClient
    from outlast.client.api.client import Client
    from outlast.journal import events
else:
    _MODULES = {
        "AsyncClient": "outlast.client.api.asynchronous",
        "Client": "outlast.client.api.client",
        "errors": "outlast.errors",
        "events": "outlast.journal.events",
    }

    def __getattr__(name: str) -> object:
        """Every process of Outlast's imports this package, so the API is loaded on request."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = __import__(_MODULES[name], fromlist=["__name__"])
        return module if name.islower() else getattr(module, name)
