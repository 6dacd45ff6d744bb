"""Claims that a killed host had stored the results of, and had yet to drop."""

import contextlib
import re
from typing import TYPE_CHECKING

from outlast.errors import StorageError
from outlast.journal.events import Created
from outlast.process import claims

if TYPE_CHECKING:
    from outlast.agent.runtime import Runtime

_CALL_KEY = re.compile(r"([0-9a-f]{12})-([\d.]+)-\d+")  # see `Call.key`


def spent_claims(runtime: Runtime) -> list[str]:
    """Ask before any session takes a step: every result that counts here must be durable."""
    spent = []
    with contextlib.suppress(FileNotFoundError):  # no command has run yet
        for claim in claims.claimed_ids(runtime.home):
            with contextlib.suppress(StorageError):  # a damaged session keeps its evidence
                if (key := _CALL_KEY.fullmatch(claim)) and _is_spent(runtime, key):
                    spent.append(claim)
    return spent


def _is_spent(runtime: Runtime, key: re.Match[str]) -> bool:
    claim, session, place = key[0], key[1], key[2]
    first = runtime.journal.read(session=session, types=[Created], limit=1)
    if not first or first[0].key:  # the claim keeps a keyed `exec`'s output for its repeats
        return False
    state = runtime.sessions.load(session).state
    return not (
        state.contradiction
        or any(call.place == place for call in state.calls.values())
        or any(each.detail.get("process") == claim for each in state.running.values())
    )
