"""The sandbox that a session started here would get, from the sandbox's own probes."""

from collections.abc import Iterator, Mapping

from outlast.config import Config
from outlast.doctor.findings import Finding, unavailable, weakened, working
from outlast.sandbox import probe
from outlast.sandbox.backend import PROTECTIONS

_USE_THE_DEFAULT = "`outlast config set sandbox.backend auto` chooses the full profile."


def probe_sandbox(config: Config, env: Mapping[str, str]) -> Iterator[Finding]:
    backends = probe.probe_backends(env)
    chosen: str = "off" if config.sandbox.mode == "off" else config.sandbox.backend
    if chosen == "auto":
        chosen = backends[0].name if backends else "approvals"
    backend = next((each for each in backends if each.name == chosen), None)
    yield _judge(chosen, backend, backends)

    if backend and "loopback" in backend.enforces:
        yield working("private loopback")
    else:
        detail = "Sessions share this machine's localhost and its ports."
        yield unavailable("private loopback", detail, "It needs bubblewrap on Linux.", blocks=False)
    if backend and backend.isolates_checks:
        yield working("isolated check")
    else:
        detail = "`check` runs as an ordinary command, and says so."
        fix = "It needs bubblewrap on Linux 5.11 or later."
        yield unavailable("isolated check", detail, fix, blocks=False)


def _judge(chosen: str, backend: probe.Finding | None, backends: list[probe.Finding]) -> Finding:
    if chosen in ("off", "approvals"):
        detail = "Commands run unconfined" + ("." if chosen == "off" else ", each once approved.")
        if not backends:
            fix = "This platform has none. For untrusted work, use a virtual machine."
        elif chosen == "off":
            fix = "`outlast config set sandbox.mode workspace-write` turns it on."
        else:
            fix = _USE_THE_DEFAULT
        return unavailable("sandbox", detail, fix, blocks=False)
    if backend is None:
        return unavailable("sandbox", f"This platform has no {chosen}.", probe.ways_on(chosen))
    if not backend.works:
        others = "".join(f" {each.name} works here." for each in backends if each.works)
        return unavailable(
            "sandbox", f"{chosen}: {backend.cause.rstrip('.')}.{others}", backend.fix
        )
    # The loopback has a finding of its own.
    if gaps := sorted(PROTECTIONS.keys() - backend.enforces - {"loopback"}):
        detail = f"{chosen} does not block " + ", nor ".join(PROTECTIONS[gap] for gap in gaps) + "."
        is_default = backend is backends[0]
        fix = "For untrusted work, use a virtual machine." if is_default else _USE_THE_DEFAULT
        return weakened("sandbox", detail, fix)
    return working("sandbox", chosen)
