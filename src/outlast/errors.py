"""Every error that a user or a model is meant to read. Each names the cause and the next step."""


class OutlastError(Exception):
    """The base of Outlast's errors. The class and the message cross from host to client."""

    exit_code = 1


class UsageError(OutlastError):
    """The request, or the configuration behind it, is wrong."""

    exit_code = 2


class NotFound(UsageError):
    """No session, terminal, job or approval has that name."""


class MissingKey(UsageError):
    """No model is chosen, or its provider's key is not set."""


class Conflict(OutlastError):
    """The request contradicts what is stored, or what somebody else is doing."""


class Refused(OutlastError):
    """A protection or a limit forbids it. Nothing ran."""


class NeedsPerson(OutlastError):
    """A session is parked, held, or waiting for an approval or a key."""

    exit_code = 3
    session = ""  # its id


class TurnFailed(OutlastError):
    """The turn ended without an answer."""


class TurnInterrupted(TurnFailed):
    """Somebody interrupted or stopped the turn."""

    exit_code = 130


class TimedOut(OutlastError, TimeoutError):
    """The wait ended. The work goes on."""


class HostUnavailable(OutlastError):
    """The host cannot be reached, started or understood."""


class HostWasStopped(HostUnavailable):
    """A person stopped the host while this client was following it."""


class StorageError(OutlastError):
    """The home is full, damaged or from a newer version. Its files are kept."""


class DiskTrouble(StorageError):
    """The disk is full or failing, which may pass. The work is safe to repeat."""


class ToolError(OutlastError):
    """A call failed in a way that the model can act on. The message becomes the call's result."""
