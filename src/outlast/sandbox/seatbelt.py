"""Seatbelt on macOS: the policy as a profile for `sandbox-exec`, where the last match decides."""

import os

from outlast.errors import Refused
from outlast.sandbox.backend import PROTECTIONS, Confined
from outlast.sandbox.policy import Policy, deepest

_PROGRAM = "/usr/bin/sandbox-exec"
# No service that opens programs, reads the keychain or the clipboard, or resolves names.
_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.system.DirectoryService.libinfo_v1",
    "com.apple.system.notification_center",
    "com.apple.system.logger",
    "com.apple.logd",
    "com.apple.bsd.dirhelper",
    "com.apple.FSEvents",
    "com.apple.PowerManagement.control",
    "com.apple.SystemConfiguration.configd",
    "com.apple.trustd.agent",
)
_BASE = r"""(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm user-preference-read pseudo-tty)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow file-read*)
(allow file-write-data file-ioctl
  (regex #"^/dev/(null|zero|u?random|tty|ptmx|dtracehelper|ttys[0-9]+|fd/[0-9]+)$"))"""
_SOCKETS = """
({verdict} network-bind network-inbound (local unix-socket {{0}}))
({verdict} network-outbound (remote unix-socket {{0}}))"""
_WRITABLE = "(allow file-read* file-write* {0})" + _SOCKETS.format(verdict="allow")
_HIDDEN = "(deny file-read* file-write* {0})" + _SOCKETS.format(verdict="deny")


class Seatbelt:
    name = "seatbelt"
    enforces = frozenset(PROTECTIONS) - {"loopback"}  # macOS has no private networks
    program: str | None = _PROGRAM

    def trial(self) -> list[str] | None:
        if not os.path.exists(_PROGRAM):
            raise Refused(f"{_PROGRAM} is missing")
        return [_PROGRAM, "-p", "(version 1)(allow default)", "/bin/echo", "ok"]

    def confine(
        self, policy: Policy, argv: list[str], cwd: str, env: dict[str, str], *, terminal: bool
    ) -> Confined:
        text, paths = profile(policy)
        parameters = [f"-DP{number}={path}" for number, path in enumerate(paths)]
        command = [_PROGRAM, "-p", text, *parameters, "--", *argv]
        return Confined(command, {**env, "TMPDIR": policy.tmp}, {"launcher": []})


def profile(policy: Policy) -> tuple[str, list[str]]:
    """The profile and its parameters. Paths are parameters, so no name is read as a rule."""
    numbers: dict[str, int] = {}

    def named(path: str, kind: str = "subpath") -> str:
        return f'({kind} (param "P{numbers.setdefault(path, len(numbers))}"))'

    rules = dict.fromkeys(policy.readable, "(allow file-read* {0})")
    rules |= dict.fromkeys(policy.writable, _WRITABLE)
    rules |= dict.fromkeys(policy.protected, "(deny file-write* {0})")
    rules |= dict.fromkeys(policy.hidden, _HIDDEN)
    services = " ".join(f'(global-name "{name}")' for name in _SERVICES)
    lines = [_BASE, f"(allow mach-lookup {services})"]
    lines += [rules[path].format(named(path)) for path in sorted(rules, key=len)]
    passed, pinned = set(), set(policy.writable)
    for path in rules:
        folder = os.path.dirname(path)
        while folder != os.path.dirname(folder):
            if path in policy.writable + policy.readable and deepest(folder, policy.hidden):
                passed.add(folder)  # resolving a path looks at each folder on the way
            elif deepest(folder, policy.writable):
                pinned.add(folder)  # renaming it would carry the path out from under its rule
            folder = os.path.dirname(folder)
    lines += [f"(allow file-read-metadata {named(path, 'literal')})" for path in sorted(passed)]
    lines += [f"(deny file-write-unlink {named(path, 'literal')})" for path in sorted(pinned)]
    return "\n".join(lines), list(numbers)
