"""A rescue takes only the leases that had lapsed when the rescuer was last sure of reaching Postgres."""

from datetime import timedelta

import asyncpg

from ports_admission.store.runs import admit
from ports_worker.store import claims
from tests.performance.stored_runs import add_workspaces, admission
from tests.support.servers import open_database

MOMENT = timedelta(microseconds=1)


async def test_a_lease_that_lapsed_after_the_cut_off_or_soon_after_a_restart_is_left_alone(servers):
    urls = await servers.new_database()
    admin = await asyncpg.connect(urls.admin)
    try:
        [workspace_id] = await add_workspaces(admin, 1)
        async with open_database(urls.service) as database:
            await admit(database, admission(workspace_id))
            [claim] = await claims.take_runs(database, 1, lease_seconds=0)
            lapsed_at = await admin.fetchval("SELECT lease_expires_at FROM agent_runs")

            assert await claims.rescue_runs(database, lapsed_at - MOMENT, 10, lease_seconds=0) == []
            longer_than_postgres_has_been_up = timedelta(days=3650).total_seconds()
            assert await claims.rescue_runs(database, lapsed_at + MOMENT, 10, longer_than_postgres_has_been_up) == []
            assert await claims.rescue_runs(database, lapsed_at + MOMENT, 10, lease_seconds=0) == [claim.run_id]
    finally:
        await admin.close()
