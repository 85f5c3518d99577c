"""Admission, claim, get and list on a million stored runs, against a database that holds one page of them.

It times the services' own store functions as the service role, since HTTP and gRPC would only dilute the ratio.
The two databases take turns, so that whatever else the machine does falls on both.
"""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from uuid import UUID

from benchmarks.results import Figures
from benchmarks.testbed import Testbed, connected
from ports_admission.store.runs import admit
from ports_common.base.paging import DEFAULT_PAGE_SIZE
from ports_common.database.pool import Database
from ports_common.runs.store import read_run
from ports_streamer.store.listings import list_runs
from ports_streamer.store.steps import read_steps
from ports_worker.store.claims import take_runs
from tests.performance.stored_runs import add_runs, add_workspaces, admission, run_filter
from tests.support.servers import open_database

WORKSPACES = 1000
RUNS_PER_WORKSPACE = 1000
WARM_UP_ROUNDS = 20
ROUNDS = 300


class Subject:
    def __init__(self, database: Database, stored: list[tuple[UUID, UUID]]) -> None:
        self._database, self._stored = database, stored
        self.milliseconds: defaultdict[str, list[float]] = defaultdict(list)

    @contextmanager
    def _timed(self, operation: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.milliseconds[operation].append(1000 * (time.perf_counter() - started))

    async def play_round(self) -> None:
        """Each operation goes to a workspace of its own drawing, so that none warms the cache for the next."""
        database = self._database
        (admitting, _), (reading, run_id), (listing, _) = random.choices(self._stored, k=3)
        request = admission(admitting)
        with self._timed("admission"):
            await admit(database, request)
        with self._timed("claim"):
            [claim] = await take_runs(database, 1, 10)
        async with database.workspace(admitting) as connection:
            assert await connection.fetchval("SELECT end_cancelled_run($1)", claim.run_id)
        with self._timed("get"):
            assert await read_run(database, reading, run_id)
            assert await read_steps(database, reading, run_id, 0, 1)
        with self._timed("list"):
            async with database.workspace(listing, read_only=True) as connection:
                page, _ = await list_runs(connection, run_filter(), None, None, DEFAULT_PAGE_SIZE)
        assert len(page) == DEFAULT_PAGE_SIZE


@asynccontextmanager
async def filled(testbed: Testbed, workspaces: int, runs_each: int) -> AsyncIterator[Subject]:
    urls = await testbed.servers.new_database()
    async with connected(urls.admin) as admin:
        await admin.execute("SET work_mem = '256MB'")
        await add_runs(admin, await add_workspaces(admin, workspaces), runs_each)
        await admin.execute("VACUUM ANALYZE")
        await admin.execute("CHECKPOINT")
        sample = await admin.fetch("SELECT workspace_id, id FROM agent_runs ORDER BY random() LIMIT 10000")
    async with open_database(urls.service) as database:
        yield Subject(database, [(row[0], row[1]) for row in sample])
    await testbed.drop(urls.admin)


async def measure(testbed: Testbed) -> Figures:
    async with filled(testbed, WORKSPACES, RUNS_PER_WORKSPACE) as full, filled(testbed, 1, DEFAULT_PAGE_SIZE) as empty:
        for _ in range(WARM_UP_ROUNDS + ROUNDS):
            await empty.play_round()
            await full.play_round()
    medians = {
        operation: {
            name: statistics.median(subject.milliseconds[operation][WARM_UP_ROUNDS:])
            for name, subject in (("empty", empty), ("full", full))
        }
        for operation in full.milliseconds
    }
    return {"runs": WORKSPACES * RUNS_PER_WORKSPACE, "workspaces": WORKSPACES, "median_ms": medians}
