"""Every kind of event. Each module of this package adds its subclasses of `Event`."""

import functools
import operator

import msgspec

from outlast.journal.events.base import Event, type_name
from outlast.journal.events.calls import (
    Asked,
    Called,
    Choice,
    Decided,
    Intent,
    Kind,
    Parked,
    Resolved,
    Result,
)
from outlast.journal.events.core import (
    Answered,
    Charged,
    Compacted,
    Configured,
    Created,
    Delivered,
    Ended,
    EnvironmentSet,
    Held,
    Hold,
    HostStarted,
    HostStopped,
    ImagesDropped,
    Inherited,
    Interrupted,
    Prompted,
    Queued,
    Replied,
    Resumed,
    Role,
    SandboxMode,
    Settings,
    Started,
    TurnEnded,
    TurnOutcome,
)

__all__ = [
    "Answered",
    "AnyEvent",
    "Asked",
    "Called",
    "Charged",
    "Choice",
    "Compacted",
    "Configured",
    "Created",
    "Decided",
    "Delivered",
    "Ended",
    "EnvironmentSet",
    "Event",
    "Held",
    "Hold",
    "HostStarted",
    "HostStopped",
    "ImagesDropped",
    "Inherited",
    "Intent",
    "Interrupted",
    "Kind",
    "Parked",
    "Prompted",
    "Queued",
    "Replied",
    "Resolved",
    "Result",
    "Resumed",
    "Role",
    "SandboxMode",
    "Settings",
    "Started",
    "TurnEnded",
    "TurnOutcome",
    "decode_event",
    "type_name",
]

for _module in __import__("pkgutil").iter_modules(__path__):
    __import__(f"{__name__}.{_module.name}")

AnyEvent = functools.reduce(operator.or_, Event.__subclasses__())
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(AnyEvent)
decode_event = _decoder.decode
