"""The write lease: writers whose folders overlap take turns, in the order they asked.

It is not stored. A call with an intent and no result holds it, and reclaims it after a crash.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from outlast.errors import ToolError
from outlast.workspace.versions import Author

WAIT_LIMIT_S = 600
_USERS = ("undo", "redo")  # held in a session's name, but not the session's to lend


def overlap(one: str, other: str) -> bool:
    """For canonical folders."""
    one, other = one + os.sep, other + os.sep
    return one.startswith(other) or other.startswith(one)


@dataclass(eq=False)
class Claim:
    root: str
    author: Author
    name: str  # of the session, for those who wait
    lenders: frozenset[str] = frozenset()  # the sessions that it is a delegate of
    changing: bool = False  # whatever changes on disk now is its doing
    positions: dict[str, str] | None = None  # of HEAD and the stash, by repository, as it began
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def describe(self) -> str:
        return f"{self.name} ({self.author.label})"


class Leases:
    def __init__(self) -> None:
        self._held: list[Claim] = []
        self._waiting: list[Claim] = []

    def holders(self, root: str) -> list[Claim]:
        """Lenders before their delegates."""
        return [claim for claim in self._held if overlap(claim.root, root)]

    async def take(
        self,
        claim: Claim,
        show: Callable[[str], AbstractContextManager[object]],
        timeout_s: float = WAIT_LIMIT_S,
    ) -> None:
        if self.blocker(claim) is None:
            return self.seize(claim)
        self._waiting.append(claim)
        try:
            async with asyncio.timeout(timeout_s):
                while (blocker := self.blocker(claim)) is not None:
                    claim.woken.clear()
                    with show(f"the lease, held by {blocker.describe()}"):
                        await claim.woken.wait()
        except TimeoutError:
            raise ToolError(
                f"Nothing ran: after {timeout_s:g} s the workspace's write lease is still held by "
                f"{(blocker or claim).describe()}. Reading needs no lease. Try again later, or "
                "ask that session to run long commands in the background."
            ) from None
        else:
            return self.seize(claim)
        finally:
            self._waiting.remove(claim)
            self._wake()

    def lenders_to(self, call: str) -> frozenset[str]:
        """A command that itself runs `outlast undo` would otherwise wait for its own lease."""
        inside = [claim for claim in self._held if call and claim.author.call == call]
        return frozenset(name for c in inside for name in (c.author.session, *c.lenders))

    def seize(self, claim: Claim) -> None:
        self._held.append(claim)

    def release(self, claim: Claim) -> None:
        if claim in self._held:
            self._held.remove(claim)
            self._wake()

    def _wake(self) -> None:
        for claim in self._waiting:
            claim.woken.set()

    def blocker(self, claim: Claim) -> Claim | None:
        """Whom the claim must wait for, if anyone."""
        holders = self.holders(claim.root)
        for holder in holders:
            if holder.author.session not in claim.lenders or holder.author.kind in _USERS:
                return holder
        if holders:
            return None  # lent: those in the queue wait for the lender, who waits for this one
        for earlier in self._waiting:
            if earlier is claim:
                break
            if overlap(earlier.root, claim.root):
                return earlier
        return None
