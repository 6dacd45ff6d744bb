"""The least that a durable loop can do in Python: aiohttp, and two fsynced commits a step."""

import asyncio
import json
import os
import sqlite3

import aiohttp
import tools

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
database = sqlite3.connect(f"{tools.STATE}/floor.db", isolation_level=None)
database.executescript(
    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS log (body)"
)


async def run(http, task):
    history = []

    def store(**message):
        history.append(json.dumps(message).encode())
        database.execute("INSERT INTO log VALUES (?)", history[-1:])

    store(role="user", content=task)
    while True:
        async with http.post(URL, data=b'{"messages":[%b]}' % b",".join(history)) as response:
            lines = (await response.read()).splitlines()
        chunks = [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]
        deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
        pieces = [piece for delta in deltas for piece in delta.get("tool_calls", [])]
        if not pieces:
            return print("".join(delta.get("content") or "" for delta in deltas))
        call = pieces[0]
        call["function"]["arguments"] = "".join(piece["function"]["arguments"] for piece in pieces)
        store(role="assistant", tool_calls=[call])
        tool = getattr(tools, call["function"]["name"])
        result = tool(**json.loads(call["function"]["arguments"]))
        store(role="tool", tool_call_id=call["id"], content=result)


async def main():
    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*(run(http, task) for task in tools.TASKS))


asyncio.run(main())
