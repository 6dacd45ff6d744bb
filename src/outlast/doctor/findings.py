from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from outlast.errors import OutlastError

Status = Literal["working", "weakened", "unavailable"]


class Finding(NamedTuple):
    name: str
    status: Status
    detail: str = ""
    fix: str = ""
    # Unavailable, and sessions need it.
    blocks: bool = False


def working(name: str, detail: str = "") -> Finding:
    return Finding(name, "working", detail)


def weakened(name: str, detail: str, fix: str) -> Finding:
    return Finding(name, "weakened", detail, fix)


def unavailable(name: str, detail: str, fix: str, *, blocks: bool = True) -> Finding:
    return Finding(name, "unavailable", detail, fix, blocks)


class TrialFailed(OutlastError):
    """A probe saw something that the capability's contract forbids."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise TrialFailed(otherwise)


def attempt(
    names: Iterable[str], fix: str, probe: Callable[[], Iterable[Finding]], *, blocks: bool = True
) -> list[Finding]:
    """The probe's findings. If it fails, each name that it had not reached is unavailable."""
    found: list[Finding] = []
    try:
        found.extend(probe())
    except (OSError, OutlastError) as error:
        cause = str(error) or "The trial did not finish in time."
        reached = {finding.name for finding in found}
        found += [
            unavailable(name, cause, fix, blocks=blocks) for name in names if name not in reached
        ]
    return found
