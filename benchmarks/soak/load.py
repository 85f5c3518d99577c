"""Pays visits at a steady pace to a whole stack on loopback, and reads its gauges meanwhile."""

import asyncio
import os
import random
import time
import traceback
from collections import Counter
from collections.abc import Sequence

from benchmarks.meter import Meter
from benchmarks.results import Figures
from benchmarks.soak.gauges import monitor_nats, read_gauges
from benchmarks.soak.visits import DRIVERS, MIX, Scripts, Visits
from ports_cli.loopback import Reservations
from tests.support.cluster import SERVICES, Cluster
from tests.support.model_server import ModelServer
from tests.support.receiver import Receiver
from tests.support.tool_server import ToolServer

WORKSPACES = 5
READING_SECONDS = 5
VISIT_SECONDS = 90
# A stack that falls behind slows the pace, so that the load stays bounded.
VISITS_AT_ONCE = 50


class Crowd:
    def __init__(self, workspaces: Sequence[Visits], chance: random.Random) -> None:
        self._workspaces, self._chance = workspaces, chance
        self._room = asyncio.Semaphore(VISITS_AT_ONCE)
        self.visits: Counter[str] = Counter()
        self.failures: list[str] = []

    async def arrive(self, seconds: float, per_second: float) -> None:
        end = time.monotonic() + seconds
        async with asyncio.TaskGroup() as group:
            while time.monotonic() < end:
                await self._room.acquire()
                group.create_task(self._visit())
                await asyncio.sleep(1 / per_second)

    async def _visit(self) -> None:
        [visit] = self._chance.choices(list(MIX), list(MIX.values()))
        self.visits[visit.__name__] += 1
        try:
            await asyncio.wait_for(visit(self._chance.choice(self._workspaces)), VISIT_SECONDS)
        except Exception as error:
            self.failures.append(f"{visit.__name__}: {error!r}")
            traceback.print_exc()
        finally:
            self._room.release()


async def soak(minutes: float, per_second: float) -> Figures:
    async with ModelServer() as model, ToolServer() as shop, Receiver() as receiver:
        slots = {driver: model.slot(driver=driver) for driver in DRIVERS} | {"default": model.slot()}
        async with Cluster(None, SERVICES, slots=slots, forked=False) as cluster:
            with Reservations() as reservations:
                nats_counts_url = await monitor_nats(cluster, reservations.reserve())
            chance, scripts, operator = random.Random(1), Scripts(model), cluster.client(await cluster.operator_key())
            tenants = [await cluster.tenant(monthly_spend_usd=1_000_000) for _ in range(WORKSPACES)]
            workspaces = [Visits(tenant, operator, scripts, chance) for tenant in tenants]
            for workspace in workspaces:
                await workspace.prepare(shop, receiver)

            pids = {service: cluster.process(service).pid for service in SERVICES}
            meter = Meter(pids | {"postgres": cluster.postgres.pid, "nats": cluster.nats.pid, "driver": os.getpid()})
            crowd, readings = Crowd(workspaces, chance), []
            arrivals = asyncio.create_task(crowd.arrive(60 * minutes, per_second))
            while not arrivals.done():
                readings.append(await read_gauges(cluster, nats_counts_url))
                await asyncio.wait([arrivals], timeout=READING_SECONDS)
            await arrivals
            spent = meter.spent()
    return {
        "minutes": minutes,
        "visits": crowd.visits,
        "failures": crowd.failures + model.rejections,
        "model_calls": len(model.requests),
        "tool_calls": len(shop.calls),
        "deliveries": len(receiver.posts),
        "cores": sum(spent.cpu_seconds.values()) / spent.seconds,
        "other_cores": spent.other_cores,
        "readings": readings,
    }
