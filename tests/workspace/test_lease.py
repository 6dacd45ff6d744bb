import asyncio
import os
from contextlib import nullcontext

import pytest

from outlast.errors import ToolError
from outlast.workspace.lease import Claim, Leases
from outlast.workspace.versions import Author


def claim(name, folder="w", lenders=()):
    root = os.path.abspath(folder)
    return Claim(root, Author("command", name, "", "make"), name, frozenset(lenders))


async def ask(leases, wanted, **options):
    task = asyncio.create_task(leases.take(wanted, lambda _: nullcontext(), **options))
    await settle()
    return task


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


def test_it_is_fair_and_only_overlapping_folders_wait():
    async def scenario():
        leases, inner, outer = Leases(), claim("inner", "w/a"), claim("outer")
        assert (await ask(leases, inner)).done()
        assert (await ask(leases, claim("apart", "w2"))).done()
        first, second = await ask(leases, outer), await ask(leases, claim("sibling", "w/b"))
        assert not first.done() and not second.done()
        leases.release(inner)
        await settle()
        assert first.done() and not second.done()
        leases.release(outer)
        await second

    asyncio.run(scenario())


def test_it_is_lent_to_delegates_one_at_a_time_ahead_of_the_queue():
    async def scenario():
        leases, child = Leases(), claim("child", lenders=["parent"])
        await ask(leases, claim("parent"))
        other = await ask(leases, claim("other"))
        assert (await ask(leases, child)).done()
        sibling = await ask(leases, claim("sibling", lenders=["parent"]))
        assert not sibling.done()
        leases.release(child)
        await sibling
        assert not other.done()

    asyncio.run(scenario())


def test_a_wait_ends_and_names_the_holder_and_blocks_nobody_behind_it():
    async def scenario():
        leases = Leases()
        await ask(leases, claim("holder", "w/a"))
        impatient = await ask(leases, claim("impatient"), timeout_s=0.01)
        behind = await ask(leases, claim("behind", "w/b"))
        with pytest.raises(ToolError, match=r"held by holder \(make\)"):
            await impatient
        await behind

    asyncio.run(scenario())
