"""Each hot call reads a bounded part of the tables, whatever the planner believed when it made its plan.

The calls are the services' own store functions, run as the service role. Postgres's counters for the transaction take
in every statement inside the SQL functions, and the foreign-key checks.
"""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import uuid4

import asyncpg
import pytest

from ports_admission.store import erasures, waits
from ports_admission.store import runs as admission_store
from ports_common.agents.config import AgentConfig
from ports_common.auth.callers import Caller, EndUser
from ports_common.base.text import dump_json
from ports_common.runs.citations import Citation
from ports_common.runs.requests import ThreadName
from ports_common.runs.status import RunStatus
from ports_common.runs.steps import Verdict
from ports_common.runs.store import ThreadFilter, list_threads, read_run
from ports_streamer.store import listings
from ports_streamer.store import steps as reads
from ports_streamer.store.turns import list_turns
from ports_worker.loop.actions import Finish
from ports_worker.store import claims, writes
from tests.performance.stored_runs import AGENT, add_runs, add_workspaces, admission, run_filter
from tests.support.servers import open_database
from tests.support.steps import approval_of, reply_step

ENDED = 2000
# Of each active status. More than any slack below, so that a lookup by way of the active runs is caught.
ACTIVE = 100
PAGE = 10
SLACK_ROWS = 40
# A scan that rejects entries inside an index returns no rows, and shows only in the blocks that it visits.
SLACK_BLOCKS = 250

COUNTERS = """
    SELECT relname, pg_stat_get_xact_tuples_returned(oid), pg_stat_get_xact_blocks_fetched(oid)
    FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')
"""


@dataclass
class Reading:
    rows: dict[str, int]
    blocks: dict[str, int]


class Session:
    """Stands in for a `Database` and for its connection, so that each call runs in a transaction that is measured."""

    def __init__(self, database, workspace_id, plan_cache_mode):
        self.database, self.workspace_id, self.plan_cache_mode = database, workspace_id, plan_cache_mode
        self.readings = {}

    async def fetch(self, statement, *arguments, share_of=None):
        return await self._connection.fetch(statement, *arguments)

    async def execute(self, statement, *arguments):
        return await self._connection.execute(statement, *arguments)

    async def fetchval(self, statement, *arguments):
        return await self._connection.fetchval(statement, *arguments)

    call = fetch

    async def call_batched(self, statement, request, lane=None):
        return await self.fetch(statement, dump_json([{"tag": 0, **request}]))

    async def measure(self, name, work):
        async with self.database.workspace(self.workspace_id) as self._connection:
            await self.execute(f"SET LOCAL plan_cache_mode = {self.plan_cache_mode}")
            before = {row[0]: row for row in await self.fetch(COUNTERS)}
            result = await work
            after = await self.fetch(COUNTERS)
        self.readings[name] = Reading(*({row[0]: row[n] - before[row[0]][n] for row in after} for n in (1, 2)))
        return result


async def make_hot_calls(session):
    measure, workspace_id = session.measure, session.workspace_id
    subject = uuid4().hex
    await measure("admit", admission_store.admit(session, admission(workspace_id)))
    request = admission(workspace_id, uuid4().hex, subject=subject, thread_id=subject)
    await measure("admit to a thread", admission_store.admit(session, request))
    await measure("admit a repeat", admission_store.admit(session, request))
    first, second = await measure("claim", claims.take_runs(session, 2, 10))
    await measure("renew", claims.renew_leases(session, [first, second], 10))
    await measure("shorten leases", claims.shorten_leases(session, 1, 0))
    await measure("rescue", claims.rescue_runs(session, datetime.now(UTC), 100, 0))

    def progress(claim, offset, *steps):
        return writes.Progress(claim, 10, 1, claim.next_index + offset, steps, None)

    call = reply_step("mock", cost_usd=Decimal("0.01"))
    refund = writes.CallRecord("0-0", "refund", "{}")
    verdict = Verdict(name="citations", verdict="pass")
    assert (await measure("record", writes.record(session, progress(first, 0, call)))).held
    assert (await measure("open an intent", writes.open_intent(session, progress(first, 1), refund))).held
    ending = Finish(
        RunStatus.SUCCEEDED, answer="Yes.", citations=(Citation(ref=1, doc_id=uuid4(), title="", quote=""),)
    )
    await measure("finish", writes.finish(session, progress(first, 1, call, verdict), ending))
    await measure("suspend", writes.suspend(session, progress(second, 0), [approval_of()]))
    await measure("find expired waits", waits.find_expired(session, 100))
    waiting = await measure("get", read_run(session, workspace_id, second.run_id))
    assert len(await measure("get steps", reads.read_steps(session, workspace_id, first.run_id, 0, 100))) >= 3
    await list_waits(session, waiting, "approvals", ["pending"])
    await list_waits(session, waiting, "waits", [])
    decision = dump_json({"id": waiting.pending_approval.id, "run_id": second.run_id, "status": "denied"})
    step = dump_json({"kind": "approval", "name": "refund", "status": "denied"})
    assert await measure("decide", session.call("SELECT decide_approval($1, $2, $3)", workspace_id, decision, step))
    await list_waits(session, waiting, "approvals", ["denied", "allowed"])
    assert await measure("cancel", session.call("SELECT request_cancel($1, $2)", workspace_id, second.run_id))
    for name, wanted in {
        "list": run_filter(),
        "list by agent": run_filter(agent=AGENT),
        "list by subject": run_filter(subject=subject),
        "list by thread": run_filter(thread_id=subject),
    }.items():
        assert (await measure(name, listings.list_runs(session, wanted, None, None, PAGE)))[0]
    for status in ("suspended", "queued"):
        wanted = run_filter(statuses=[status])
        await measure(f"list {status}", listings.list_runs(session, wanted, None, None, 3 * ACTIVE))
    await measure("delete", erasures.delete_run(session, first.run_id))
    await make_chat_calls(session)


async def list_waits(session, run, listing, any_of):
    assert run.subject
    everyones = listings.WaitFilter(any_of, None, None, None)
    for whose, wanted in {
        "all": everyones,
        "a subject's": replace(everyones, subject=run.subject),
        "a run's": replace(everyones, run_id=run.id),
    }.items():
        page = getattr(listings, f"list_{listing}")(session, wanted, None, None, PAGE)
        found, _ = await session.measure(f"list {whose} {listing} {any_of}", page)
        assert found


async def make_chat_calls(session):
    measure, workspace_id, subject = session.measure, session.workspace_id, uuid4().hex
    user = Caller(workspace_id, uuid4(), frozenset(), end_user=EndUser(subject, frozenset([AGENT]), {}))

    def turn(on_busy):
        request = admission(
            workspace_id, uuid4().hex, subject=subject, thread_id=subject, on_busy=on_busy, visible_to_subject=True
        )
        return admission_store.admit(session, replace(request, started_by_token=True))

    run = await measure("admit a token's turn", turn("steer"))
    await measure("steer", turn("steer"))
    held = await measure("admit a held turn", turn("enqueue"))
    lease = "UPDATE agent_runs SET status = 'running', lease_expires_at = now() WHERE id = $1"
    await measure("set up", session.execute(lease, run.id))
    claim = SimpleNamespace(
        workspace_id=workspace_id, run_id=run.id, thread_id=subject, epoch=0, config=AgentConfig(system_prompt="Hi.")
    )
    served = replace(approval_of(), reason=None, kind="tool_result", answer_scope="tools:serve", context="{}")
    served = replace(served, changes_something=True, once_keys=[subject])
    await measure("serve", writes.suspend(session, writes.Progress(claim, 10, 1, 1, [], None), [served]))
    [call] = await measure(
        "claim a call", session.call("SELECT * FROM claim_waits($1, $2, '{}', 1, 9)", workspace_id, AGENT)
    )
    assert await measure(
        "answer",
        session.call("SELECT answer_wait($1, $2, $3, '1', false, 'h', 'me')", workspace_id, run.id, call["id"]),
    )
    assert await measure("list threads", list_threads(session, user, ThreadFilter(None, None), None, PAGE))
    name = ThreadName(agent=AGENT, thread_id=subject, subject=subject)
    assert (await measure("list turns", list_turns(session, name, user.end_user, None, PAGE, newest_first=False)))[0]
    for each in run, held:
        assert await measure("end a turn", session.call("SELECT request_cancel($1, $2)", workspace_id, each.id))


# The rows that a call may read beyond the slack. Caps are derived from the runs in progress, and so is the fair order.
ALLOWED = {
    "admit": 2 * ACTIVE,
    "admit to a thread": 2 * ACTIVE,
    "claim": ACTIVE + 20,
    "rescue": ACTIVE,
    "shorten leases": ACTIVE,
}
ALLOWED |= dict.fromkeys(("admit a token's turn", "admit a held turn"), 2 * ACTIVE)
ALLOWED |= dict.fromkeys(("list suspended", "list queued"), 8 * ACTIVE)


async def never_analysed(admin, workspace_id):
    pass


async def analysed_when_tiny(admin, workspace_id):
    await add_runs(admin, [workspace_id], 3)
    await admin.execute("VACUUM ANALYZE")


async def analysed_among_small_workspaces(admin, workspace_id):
    await add_runs(admin, await add_workspaces(admin, 1000), 1)
    await admin.execute("VACUUM ANALYZE")


async def analysed_beside_one_large_workspace(admin, workspace_id):
    await add_runs(admin, await add_workspaces(admin, 1), ENDED, tagged=True)
    await admin.execute("VACUUM ANALYZE")


async def analysed_when_busy(admin, workspace_id):
    await add_runs(admin, [workspace_id], ENDED, tagged=True)
    await admin.execute("VACUUM ANALYZE")


@pytest.mark.parametrize(
    "history",
    [
        never_analysed,
        analysed_when_tiny,
        analysed_among_small_workspaces,
        analysed_beside_one_large_workspace,
        analysed_when_busy,
    ],
)
async def test_hot_calls_read_a_bounded_number_of_rows_after_a_workspace_grows(servers, history):
    urls = await servers.new_database()
    sessions = {}
    async with AsyncExitStack() as stack:
        admin = await asyncpg.connect(urls.admin)
        stack.push_async_callback(admin.close)
        tables = await admin.fetch("SELECT relname FROM pg_stat_user_tables")
        await admin.execute(";".join(f"ALTER TABLE {table} SET (autovacuum_enabled = off)" for [table] in tables))
        [workspace_id] = await add_workspaces(admin, 1)
        await history(admin, workspace_id)
        for mode in ("force_generic_plan", "force_custom_plan"):
            # Used by one call at a time, a pool has one connection, which keeps the plans that it makes now.
            sessions[mode] = Session(await stack.enter_async_context(open_database(urls.service)), workspace_id, mode)
            await make_hot_calls(sessions[mode])

        await add_runs(admin, [workspace_id], ENDED, tagged=True)
        for status in ("suspended", "running", "queued"):
            await add_runs(admin, [workspace_id], ACTIVE, status, tagged=True)
        for session in sessions.values():
            await make_hot_calls(session)

    excessive = []
    for mode, session in sessions.items():
        assert sum(session.readings["admit"].rows.values()) >= 2 * ACTIVE, "the counters missed the active runs"
        del session.readings["set up"]
        for name, reading in session.readings.items():
            for unit, counts, slack in (("rows", reading.rows, SLACK_ROWS), ("blocks", reading.blocks, SLACK_BLOCKS)):
                if max(counts.values(), default=0) > ALLOWED.get(name, 0) + slack:
                    worst = max(counts, key=counts.get)
                    excessive.append(f"{name} ({mode}) read {counts[worst]} {unit} of {worst}")
                    break
    assert not excessive, "\n".join(excessive)


async def test_a_listing_does_not_plan_a_views_functions_again_for_each_row(database):
    """Postgres puts a plain SQL function's body into the statement, and plans any other on its own."""
    called = await database.call(
        """
        SELECT DISTINCT proname, proconfig FROM pg_rewrite view
        JOIN pg_depend ON objid = view.oid AND refclassid = 'pg_proc'::regclass JOIN pg_proc p ON p.oid = refobjid
        JOIN pg_language l ON l.oid = prolang
        WHERE pronamespace = 'public'::regnamespace AND (lanname <> 'sql' OR prosecdef OR proconfig IS NOT NULL)
        """
    )
    assert called
    assert [name for name, settings in called if "plan_cache_mode=force_generic_plan" not in (settings or ())] == []
