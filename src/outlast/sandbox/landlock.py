"""Landlock with seccomp: the weaker profile for machines that forbid user namespaces."""

import os
import sys

from outlast.errors import Refused
from outlast.sandbox.backend import Confined
from outlast.sandbox.linux import ruleset, seccomp
from outlast.sandbox.policy import Policy, deepest

assert sys.platform == "linux"


class Landlock:
    name = "landlock"
    program: str | None = None

    def __init__(self, abi: int | None = None) -> None:
        self._abi = ruleset.abi_version() if abi is None else abi
        if self._abi < ruleset.TRUNCATE_ABI:
            raise Refused("it needs Linux 6.2 or later, with Landlock switched on")
        if os.uname().machine not in seccomp.MACHINES:
            raise Refused(f"it has no seccomp filter for {os.uname().machine}")
        self.enforces = frozenset({"writes", "hidden", "sockets", "network"})
        if self._abi >= ruleset.SIGNAL_ABI:
            self.enforces |= {"signals"}

    def trial(self) -> list[str] | None:
        return None

    def confine(
        self, policy: Policy, argv: list[str], cwd: str, env: dict[str, str], *, terminal: bool
    ) -> Confined:
        hidden = [path for path in policy.hidden if os.path.lexists(path)]
        for path in hidden:
            if folder := deepest(path, policy.writable):
                raise Refused(
                    f"Landlock cannot hide {path} inside the writable {folder}, so nothing ran. "
                    "Move it out, or use bubblewrap."
                )
        rules = {
            "abi": self._abi,
            "writable": list(policy.writable),
            "readable": list(policy.readable),
            "hidden": hidden,
        }
        return Confined(argv, {**env, "TMPDIR": policy.tmp}, {"landlock": rules})
