"""Announcing and delivering an event read a bounded part of the tables, however long a workspace's log has grown."""

from datetime import timedelta

import asyncpg
import pytest

from ports_admission.store import erasures
from ports_common.tasks import store as tasks
from ports_worker.store import deliveries
from tests.performance.stored_runs import add_runs, add_workspaces
from tests.support.servers import open_database

EVENTS = 4000
MAX_BLOCKS = 25
BLOCKS = """
    SELECT relname, pg_stat_get_xact_blocks_fetched(oid) FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relname ~ 'tasks|deliveries|webhook|events'
"""


async def blocks_read_for_one_event(database, admin, workspace_id):
    await add_runs(admin, [workspace_id], 1, "queued")
    run_id = await admin.fetchval("SELECT id FROM agent_runs WHERE status = 'queued'")
    most = {}

    async def measure(work):
        before = dict(await connection.fetch(BLOCKS))
        result = await work
        for name, blocks in await connection.fetch(BLOCKS):
            most[name] = max(most.get(name, 0), blocks - before[name])
        return result

    async with database.workspace(workspace_id) as connection:
        await connection.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        await connection.execute("SET CONSTRAINTS run_ended IMMEDIATE")  # or it would be announced at the commit
        await measure(connection.execute("SELECT end_cancelled_run($1)", run_id))
        claim = "SELECT * FROM claim_tasks('webhooks', 1, 1, 1, '{}', '{}', $1)"
        await connection.execute("UPDATE tasks SET due_at = '2000-01-01' WHERE created_at = now()")
        lease = tasks.TaskLease(**await measure(connection.fetchrow(claim, timedelta(hours=1))))
        assert await measure(tasks.read_work(connection, lease))
        assert await measure(deliveries.read_delivery(connection, lease.id, 1000))
        await measure(tasks.complete_task(connection, lease))
        await measure(erasures.delete_run(connection, run_id))
    return most


@pytest.mark.parametrize("analysed", [False, True], ids=["never analysed", "analysed when tiny"])
@pytest.mark.slow
async def test_an_event_costs_the_same_after_the_log_has_grown(servers, analysed):
    urls = await servers.new_database()
    admin = await asyncpg.connect(urls.admin)
    try:
        for table in ("tasks", "webhook_deliveries", "webhook_events"):
            await admin.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        [workspace_id] = await add_workspaces(admin, 1)
        await admin.execute(
            "INSERT INTO webhooks (workspace_id, name, url, events, sealed_secret)"
            " VALUES ($1, '', '', '{run.ended}', '')",
            workspace_id,
        )
        announce = "SELECT announce('run.ended', NULL, NULL, '{}', NULL) FROM generate_series(1, $1)"
        async with open_database(urls.service) as database:
            if analysed:
                async with database.workspace(workspace_id) as connection:
                    await connection.execute(announce, 1)
                await admin.execute("VACUUM ANALYZE")
            await blocks_read_for_one_event(database, admin, workspace_id)
            async with database.workspace(workspace_id) as connection:
                await connection.execute(announce, EVENTS)
            blocks = await blocks_read_for_one_event(database, admin, workspace_id)
    finally:
        await admin.close()
    assert blocks["webhook_deliveries"] > 0
    assert {name: count for name, count in blocks.items() if count > MAX_BLOCKS} == {}
