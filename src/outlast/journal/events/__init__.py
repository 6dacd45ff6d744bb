"""Every kind of event. Each module of this package adds its subclasses of `Event`."""

import functools
import importlib
import operator
import os

import msgspec

from outlast.journal.events.base import Event, type_name
from outlast.journal.events.calls import (
    Asked,
    Called,
    Cancelled,
    Choice,
    Decided,
    Intent,
    Kind,
    Parked,
    Resolved,
    Result,
    Withdrawn,
)
from outlast.journal.events.core import (
    Answered,
    Charged,
    Compacted,
    CompactionAsked,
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
    JobRead,
    Noted,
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
    "Cancelled",
    "Charged",
    "Choice",
    "Compacted",
    "CompactionAsked",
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
    "JobRead",
    "Kind",
    "Noted",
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
    "Withdrawn",
    "decode_event",
    "type_name",
]

for _file in sorted(os.listdir(__path__[0])):
    if _file.endswith(".py") and not _file.startswith("_"):
        importlib.import_module(f"{__name__}.{_file.removesuffix('.py')}")

AnyEvent = functools.reduce(operator.or_, Event.__subclasses__())
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(AnyEvent)
decode_event = _decoder.decode
