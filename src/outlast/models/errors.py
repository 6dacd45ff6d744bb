"""Why a model gave no reply. No message holds a key."""

from outlast.errors import OutlastError


class ModelError(OutlastError):
    """The provider refused the request, and sending it again would not help."""


class ContextOverflow(ModelError):
    """The request is too large for the model. `limit_tokens` is None if it did not say how much."""

    def __init__(self, message: str, limit_tokens: int | None = None) -> None:
        super().__init__(message)
        self.limit_tokens = limit_tokens


class QuotaExhausted(ModelError):
    """A balance or a usage limit is spent. The same request will work once it is raised."""


class KeyRejected(ModelError):
    """The key is missing, wrong or not allowed to use this model."""


class ImageRejected(ModelError):
    """The provider cannot take an image in the conversation. It rarely says which."""


class Unreachable(ModelError):
    """Every try failed for a reason that may pass."""


class Interrupted(Exception):
    """One try failed, and another may work. It never leaves this package."""

    def __init__(self, reason: str, wait_s: float | None = None) -> None:
        super().__init__(reason)
        self.wait_s = wait_s


class Reported(Exception):
    """The server's own error, from a status or from inside a stream, not yet classified."""

    def __init__(self, body: object, status: int = 200, wait_s: float | None = None) -> None:
        self.body = body
        self.status = status
        self.wait_s = wait_s
