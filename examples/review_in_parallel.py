"""Review files side by side, each in a read-only session, and show their calls as they go.

python examples/review_in_parallel.py src/app.py src/db.py
"""

import asyncio
import sys

from outlast import AsyncClient, events


async def review(client: AsyncClient, path: str) -> str:
    session = await client.start(f"Review {path} for bugs.", sandbox="read-only", max_steps=20)
    async for event in session.events():
        if isinstance(event, events.Result):
            print(f"{path}: {event.tool}", file=sys.stderr)
    return f"## {path}\n\n{await session.wait()}\n"


async def main() -> None:
    async with AsyncClient() as client:
        print(*await asyncio.gather(*(review(client, path) for path in sys.argv[1:])), sep="\n")


asyncio.run(main())
