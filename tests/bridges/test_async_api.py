"""The API for asyncio."""

import asyncio

import pytest
from bridges.rig import kill_host_during
from support.machine import HAS_SANDBOX, wait_for

from outlast import AsyncClient, Client, errors, events
from outlast.client import AsyncSession, AsyncTerminal, Session, Terminal
from outlast.testing import call


def run(place, program):
    async def main():
        async with AsyncClient(place.project, env=place.env) as client:
            return await program(client)

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("blocking", "twin"),
    [(Client, AsyncClient), (Session, AsyncSession), (Terminal, AsyncTerminal)],
)
def test_it_has_every_method_of_the_blocking_api(blocking, twin):
    public = [{name for name in dir(kind) if name[0] != "_"} for kind in (blocking, twin)]
    assert public[0] == public[1]


def test_many_sessions_finish_through_a_host_kill(place):
    gated = call("shell", command=place.gated_command())
    place.model(lambda request: f"Did {request.task}." if request.step else gated)

    async def program(client):
        sessions = await asyncio.gather(*(client.start(f"task {n}") for n in range(6)))
        answers = asyncio.gather(*(session.wait() for session in sessions))
        await asyncio.to_thread(kill_host_during, place)
        return await answers

    assert run(place, program) == [f"Did task {n}." for n in range(6)]
    assert place.read("effect.count") == "x" * 6


def test_cancelling_a_task_ends_its_wait_and_not_the_work(place):
    command = place.gated_command()

    async def program(client):
        running = asyncio.create_task(client.exec(command, key="once"))
        await asyncio.to_thread(wait_for, lambda: place.read("effect.count"))
        running.cancel()
        await asyncio.wait([running])
        place.write("effect.go", "")
        done = await client.exec(command, key="once")
        with pytest.raises(errors.NotFound):
            await client.session("nobody")
        terminal = await client.open_terminal(["python", "-c", "print(input()[::-1]); input()"])
        await terminal.send("abc\n")
        await terminal.wait_for("cba")
        assert not (await terminal.kill()).running
        return done

    assert "finished" in run(place, program).text and place.read("effect.count") == "x"


@pytest.mark.skipif(not HAS_SANDBOX, reason="a grant is asked for only in a sandbox")
def test_an_approval_in_the_loop_keeps_the_events_coming(place):
    place.model([call("shell", command="echo granted", grant="files.test"), "Done."])

    async def program(client):
        session, seen = await client.start("work"), []
        async for item in session.events():
            if isinstance(item, events.Event):
                seen.append(item)
            if isinstance(item, events.Asked):
                await session.approve()
        assert seen == [event async for event in session.history()]
        return seen[-1]

    assert run(place, program).text == "Done."
