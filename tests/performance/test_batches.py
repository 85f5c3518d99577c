"""Calls that share a statement keep their own answers, failures, workspaces and waits."""

import asyncio
from dataclasses import replace
from decimal import Decimal

import asyncpg
import pytest

from ports_admission.store.runs import admit
from ports_common.base.errors import Refusal
from ports_common.database.batches import MAX_BATCH_BYTES, MAX_BATCH_CALLS
from ports_common.runs.status import RunStatus
from ports_common.runs.store import read_run
from ports_streamer.store.steps import read_steps
from ports_worker.loop.actions import Finish
from ports_worker.store import claims, writes
from tests.performance.stored_runs import add_workspaces, admission
from tests.support.servers import open_database
from tests.support.steps import reply_step
from tests.support.waiting import eventually

DIVIDE = """
    SELECT tag, 60 / n AS quotient, pg_current_xact_id()::text AS transaction
    FROM jsonb_to_recordset($1) q (tag bigint, n integer)
"""


@pytest.fixture(scope="module")
async def database_urls(servers):
    """Of its own, since a claim takes any workspace's run."""
    return await servers.new_database()


@pytest.fixture(scope="module")
async def database(database_urls):
    async with open_database(database_urls.service) as database:
        yield database


@pytest.fixture
async def admin(database_urls):
    admin = await asyncpg.connect(database_urls.admin)
    yield admin
    await admin.execute("DELETE FROM workspaces")
    await admin.close()


async def claimed(database, *workspaces):
    for workspace_id in workspaces:
        await admit(database, admission(workspace_id))
    taken = await claims.take_runs(database, len(workspaces), 60)
    return sorted(taken, key=lambda claim: workspaces.index(claim.workspace_id))


def one_step(claim, cost="0"):
    return writes.Progress(claim, 60, 1, 0, [reply_step(str(claim.run_id), cost_usd=Decimal(cost))], None)


async def names_logged(database, claim):
    return [step.name for step in await read_steps(database, claim.workspace_id, claim.run_id, 0, 10)]


async def test_calls_that_arrive_together_share_a_transaction_and_get_their_own_rows(database):
    replies = await asyncio.gather(*(database.call_batched(DIVIDE, {"n": n}) for n in (1, 2, 3)))

    assert [row["quotient"] for [row] in replies] == [60, 30, 20]
    assert len({row["transaction"] for [row] in replies}) == 1


@pytest.mark.parametrize(("calls", "padding"), [(MAX_BATCH_CALLS + 1, 0), (2, MAX_BATCH_BYTES // 4)])
async def test_a_batch_is_bounded_in_calls_and_in_size(database, calls, padding):
    request = {"n": 1, "padding": "茶" * padding}

    replies = await asyncio.gather(*(database.call_batched(DIVIDE, request) for _ in range(calls)))

    assert len({row["transaction"] for [row] in replies}) == 2


async def test_a_call_that_breaks_its_batch_fails_alone(database):
    calls = (database.call_batched(DIVIDE, {"n": n}) for n in (1, 0, 3))

    [first], broken, [third] = await asyncio.gather(*calls, return_exceptions=True)

    assert (first["quotient"], type(broken), third["quotient"]) == (60, Refusal, 20)


async def test_runs_admitted_together_stop_at_the_cap_and_an_abandoned_request_takes_no_place(database, admin):
    [workspace_id] = await add_workspaces(admin, 1)
    await admin.execute("UPDATE workspaces SET max_active_runs = 3")
    requests = [admission(workspace_id) for _ in range(6)]
    calls = [asyncio.create_task(admit(database, request)) for request in requests]
    asyncio.get_running_loop().call_soon(calls[0].cancel)

    outcomes = await asyncio.gather(*calls, return_exceptions=True)

    assert [outcome.code for outcome in outcomes[4:]] == ["too_many_active_runs"] * 2
    stored = await admin.fetch("SELECT id FROM agent_runs ORDER BY created_at")
    assert [row["id"] for row in stored] == [request.id for request in requests[1:4]]


async def test_steps_of_two_workspaces_share_a_commit_and_stay_apart(database, admin):
    mine, theirs, aimed_at = await claimed(database, *await add_workspaces(admin, 3))
    misdirected = replace(aimed_at, workspace_id=mine.workspace_id)

    results = await asyncio.gather(*(writes.record(database, one_step(claim)) for claim in (mine, theirs, misdirected)))

    assert [result.held for result in results] == [True, True, False]
    assert [await names_logged(database, claim) for claim in (mine, theirs)] == [
        [str(mine.run_id)],
        [str(theirs.run_id)],
    ]
    assert tuple(await admin.fetchrow("SELECT count(*), count(DISTINCT xmin::text) FROM run_steps")) == (2, 1)
    own, foreign = await asyncio.gather(*(read_run(database, c.workspace_id, c.run_id) for c in (mine, misdirected)))
    assert (own.id, foreign) == (mine.run_id, None)


async def test_a_locked_run_waits_alone_and_then_records_its_step(database, admin):
    [workspace_id] = await add_workspaces(admin, 1)
    locked, free = await claimed(database, workspace_id, workspace_id)

    async with admin.transaction():
        await admin.execute("UPDATE agent_runs SET cancel_requested = true WHERE id = $1", locked.run_id)
        waiting = asyncio.create_task(writes.record(database, one_step(locked)))
        assert (await asyncio.create_task(writes.record(database, one_step(free)))).held
        await eventually(lambda: admin.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    assert ((await waiting).held, (await waiting).cancel_requested) == (True, True)
    assert await names_logged(database, locked) == [str(locked.run_id)]


async def test_a_locked_workspace_holds_up_no_other_workspaces_starts_or_endings(database, admin):
    stuck, free = await claimed(database, *await add_workspaces(admin, 2))

    def start_and_end(claim):
        ending = writes.finish(database, one_step(claim), Finish(RunStatus.SUCCEEDED))
        return asyncio.gather(admit(database, admission(claim.workspace_id)), ending)

    async with admin.transaction():
        await admin.execute("SELECT FROM workspaces WHERE id = $1 FOR NO KEY UPDATE", stuck.workspace_id)
        waiting = start_and_end(stuck)
        await start_and_end(free)
        assert not waiting.done()
    await waiting

    assert await admin.fetchval("SELECT count(*) FROM agent_runs WHERE status = 'succeeded'") == 2


async def test_runs_that_end_together_each_get_their_own_ending_and_are_all_charged(database, admin):
    [workspace_id] = await add_workspaces(admin, 1)
    answered, cancelled, replaced = runs = await claimed(database, *[workspace_id] * 3)
    await admin.execute("UPDATE agent_runs SET cancel_requested = true WHERE id = $1", cancelled.run_id)
    await admin.execute("UPDATE agent_runs SET epoch = epoch + 1 WHERE id = $1", replaced.run_id)
    ending = Finish(RunStatus.SUCCEEDED, answer="Yes.")

    results = await asyncio.gather(
        *(writes.finish(database, one_step(claim, cost), ending) for claim, cost in zip(runs, "124", strict=True))
    )

    assert [result.ended_as for result in results] == ["succeeded", "cancelled", None]
    stored = {row["id"]: (row["status"], row["answer"]) for row in await admin.fetch("SELECT * FROM agent_runs")}
    assert stored == {
        answered.run_id: ("succeeded", "Yes."),
        cancelled.run_id: ("cancelled", None),
        replaced.run_id: ("running", None),
    }
    assert await admin.fetchval("SELECT spent_usd FROM spend") == 3
