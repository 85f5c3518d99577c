"""The quiet workspace. It starts runs at a steady rate, however slow the earlier ones are, and times each."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx

from tests.support.cluster import Tenant
from tests.support.runs import Api

WARM_UP_RUNS = 5
ALONE_SECONDS = 4
LOST_AFTER_SECONDS = 45


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    # What became of each run that was refused, failed or never ended.
    lost: list[str] = field(default_factory=list)

    @property
    def p95(self) -> float:
        return sorted(self.seconds)[math.ceil(0.95 * len(self.seconds)) - 1]


class QuietWorkspace:
    """A flood may give it another `task` or `interval_seconds`, or change its agent with `api.agent(...)`."""

    def __init__(self, tenant: Tenant, task: str) -> None:
        self.tenant = tenant
        self.api = Api(tenant.http)
        self.task = task
        self.interval_seconds = 0.2

    async def alone(self) -> Timings:
        for _ in range(WARM_UP_RUNS):
            await self._run(Timings())
        async with self.running() as timings:
            await asyncio.sleep(ALONE_SECONDS)
        return timings

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Timings]:
        """The timings are whole once the block has ended, which waits for the runs under way."""
        timings = Timings()

        async def keep_starting() -> None:
            while True:
                runs.create_task(self._run(timings))
                await asyncio.sleep(self.interval_seconds)

        async with asyncio.TaskGroup() as runs:
            starter = runs.create_task(keep_starting())
            yield timings
            starter.cancel()

    async def _run(self, timings: Timings) -> None:
        started = time.monotonic()
        try:
            async with asyncio.timeout(LOST_AFTER_SECONDS):
                run = await self.api.run(self.task)
            if run["status"] != "succeeded":
                timings.lost.append(f"{run['status']}: {run['error']}")
        except (AssertionError, TimeoutError, httpx.HTTPError) as error:
            timings.lost.append(repr(error)[:200])
        timings.seconds.append(time.monotonic() - started)
