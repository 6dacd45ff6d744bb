"""Outlast runs coding agents, and carries on when it is killed."""

__version__ = "0.1.0"
PROTOCOL_VERSION = 1  # between client and host; `host.*` methods work whatever it is

__all__ = ["PROTOCOL_VERSION", "AsyncClient", "Client", "__version__"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.client.api import AsyncClient, Client
else:

    def __getattr__(name: str) -> object:
        """Every command imports this package, so the API is loaded only on request."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from outlast import client

        return getattr(client, name)
