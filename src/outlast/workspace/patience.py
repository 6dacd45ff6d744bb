"""What follows an effect must not fail for a full disk: the model would repeat the effect."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from outlast.agent.interruption import Interruption
from outlast.errors import DiskTrouble

if TYPE_CHECKING:
    from outlast.agent.session import Session

RETRY_S = 0.5


async def persevere[T](session: Session, attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until the disk takes it. An interrupt ends the wait with the disk's error."""
    while True:
        try:
            return await attempt()
        except DiskTrouble as trouble:
            try:
                with session.waiting(f"the disk. {trouble}"), session.interruptible():
                    await asyncio.sleep(RETRY_S)
            except Interruption:
                raise trouble from None
