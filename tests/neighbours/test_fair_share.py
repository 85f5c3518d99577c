"""The one rule by which workspaces share anything that is limited."""

import asyncio
import random
from collections import Counter

from ports_common.base.fair_share import FairShare


class Takers:
    def __init__(self, capacity):
        self.share, self.holding, self.tasks = FairShare(capacity), Counter(), []

    async def add(self, workspace, count, amount=1):
        async def hold():
            async with self.share.take(workspace, amount):
                self.holding[workspace] += amount
                try:
                    await asyncio.Event().wait()
                finally:
                    self.holding[workspace] -= amount

        self.tasks += [asyncio.create_task(hold()) for _ in range(count)]
        await self.end([])

    async def end(self, tasks):
        for task in tasks:
            task.cancel()
        for _ in range(4):
            await asyncio.sleep(0)


async def test_those_that_flood_leave_room_for_a_newcomer_and_what_is_freed_goes_to_whoever_holds_least():
    takers = Takers(100)
    for workspace in "abc":
        await takers.add(workspace, 200)
    await takers.add("quiet", 1)
    assert takers.holding == {"a": 80, "b": 2, "c": 2, "quiet": 1}

    await takers.end(takers.tasks[:45])
    assert takers.holding == {"a": 35, "b": 22, "c": 22, "quiet": 1}
    await takers.end(takers.tasks)


async def test_whatever_is_taken_and_abandoned_the_capacity_holds_and_comes_back_whole():
    chance, takers = random.Random(1), Takers(50)
    for _ in range(300):
        await takers.add(chance.choice("abcd"), chance.randint(1, 3), chance.randint(1, 20))
        await takers.end(chance.sample(takers.tasks, min(len(takers.tasks), 3))[:2])
        assert takers.holding.total() <= 50
    await takers.end(takers.tasks)

    await takers.add("a", 1, 50)
    assert +takers.holding == {"a": 50}
    await takers.end(takers.tasks)
