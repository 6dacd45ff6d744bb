"""The contract of a sandbox mechanism, and the choice of one."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from outlast.errors import Refused
from outlast.sandbox.policy import Policy

# Everything that an adapter can declare. The probe tries what is declared.
PROTECTIONS = {
    "writes": "writes outside the writable folders",
    "hidden": "reading hidden paths",
    "protected": "writes to protected paths inside the workspace",
    "sockets": "connections to the host's and other programs' Unix sockets",
    "network": "connections to other machines, except through the proxy",
    "loopback": "connections to the machine's own ports",
    "signals": "signals to processes outside",
}


class Confined(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    entry: dict[str, Any]  # for `entry.enter`, in the child


class Backend(Protocol):
    """One mechanism that enforces a `Policy`. It blocks all that it declares, or nothing runs."""

    name: str
    enforces: frozenset[str]  # keys of PROTECTIONS
    program: str | None  # the outside binary that it trusts, watched for changes

    def trial(self) -> list[str] | None:
        """A command of a few milliseconds that prints `ok` if the mechanism can start at all."""

    def confine(
        self, policy: Policy, argv: list[str], cwd: str, env: dict[str, str], *, terminal: bool
    ) -> Confined:
        """The command, made to run under the policy. It keeps its standard streams and exit code,
        outlives whoever started it, and its children outlive it. In a terminal it has job control.
        """


def native_backends() -> tuple[str, ...]:
    """This platform's mechanisms, the default first. Without any, commands need approvals."""
    return {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}.get(sys.platform, ())


def find_backend(name: str, env: Mapping[str, str], untrusted: tuple[str, ...]) -> Backend:
    """Raises Refused with the cause. No program is taken from the untrusted folders."""
    if sys.platform == "linux":
        if name == "bubblewrap":
            from outlast.sandbox.bubblewrap import Bubblewrap

            return Bubblewrap(env, untrusted)
        if name == "landlock":
            from outlast.sandbox.landlock import Landlock

            return Landlock()
    if name == "seatbelt" and name in native_backends():
        from outlast.sandbox.seatbelt import Seatbelt

        return Seatbelt()
    raise Refused(f"it does not exist on {sys.platform}")
