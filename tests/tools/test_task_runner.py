"""Background tasks run at least once, fairly, on any worker."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from uuid import uuid4

import asyncpg
import pytest
from pydantic import BaseModel

from ports_common.base.errors import Refusal, Unavailable
from ports_common.database import schema
from ports_common.service.lifecycle import in_background
from ports_common.tasks import store as tasks
from ports_common.tasks.enqueuing import MAX_PAYLOAD_BYTES, enqueue
from ports_tools import TaskContext, TaskError, task
from ports_worker.tasks.runner import TaskRunner
from tests.support.servers import Servers, new_workspace, open_database
from tests.support.waiting import eventually

HOUR = timedelta(hours=1)


class Job(BaseModel):
    number: int = 0


def queue_of(behaviour, **limits):
    @task(**{"backoff_seconds": 0.01} | limits)
    async def handle(context: TaskContext, job: Job) -> None:
        await behaviour(context, job)

    handle.queue = f"test.{uuid4().hex}"
    return handle


def recording(log, gate=None):
    async def behaviour(context, job):
        log.append((context.workspace_id, job.number))
        if gate:
            await gate.wait()

    return behaviour


@pytest.fixture
def worker(database, outbound):
    @asynccontextmanager
    async def worker(*queues, **options):
        runner = TaskRunner(database, {queue.queue: queue for queue in queues}, outbound, poll_seconds=0.02, **options)
        async with in_background(runner.run()):
            yield

    return worker


@pytest.fixture
def add(database, workspace_id):
    async def add(queue, count=1, workspace=workspace_id, **options):
        async with database.workspace(workspace) as connection:
            return [await enqueue(connection, queue.queue, {"number": n}, **options) for n in range(count)]

    return add


@pytest.fixture
def stored(database, workspace_id):
    async def stored(status=None):
        async with database.workspace(workspace_id) as connection:
            return await tasks.list_tasks(connection, None, status, None, 1000)

    return stored


async def claim(database, queue, lease, at_most=1, busy=()):
    return await tasks.claim_tasks(database, queue.queue, at_most=at_most, share=at_most, busy=busy, lease=lease)


async def test_a_task_exists_only_if_its_transaction_commits(database, workspace_id, stored):
    with pytest.raises(Refusal, match="payload may be at most"):
        async with database.workspace(workspace_id) as connection:
            await enqueue(connection, "test.rolled-back", {})
            await enqueue(connection, "test.rolled-back", "x" * MAX_PAYLOAD_BYTES)
    assert await stored() == []


async def test_three_workers_run_each_task_once(worker, add, stored, workspace_id):
    queue = queue_of(recording(log := []))
    await add(queue, 40)
    async with worker(queue), worker(queue), worker(queue):

        async def all_done():
            return len(await stored("succeeded")) == 40

        await eventually(all_done)
    assert sorted(log) == [(workspace_id, number) for number in range(40)]


async def test_a_key_is_used_once_and_a_delay_is_kept(worker, add, stored):
    queue = queue_of(recording(log := []))
    await add(queue, delay_seconds=3600)
    first = await add(queue, key="once")
    async with worker(queue):
        await eventually(lambda: stored("succeeded"))
        assert await add(queue, key="once") == first
    assert [task.status for task in await stored()] == ["succeeded", "queued"]
    assert len(log) == 1


async def test_attempts_end_in_failure_which_leaks_nothing_and_can_be_retried(
    worker, add, stored, database, workspace_id
):
    attempts = []

    async def behaviour(context, job):
        attempts.append(context.attempt)
        if len(attempts) <= 3:
            raise RuntimeError("password=hunter2")

    queue = queue_of(behaviour, max_attempts=3)
    await add(queue)
    async with worker(queue):
        [failed] = await eventually(lambda: stored("failed"))
        assert (attempts, failed.error) == ([1, 2, 3], "It raised RuntimeError. The operator's log has the cause.")
        async with database.workspace(workspace_id) as connection:
            await tasks.retry_task(connection, failed.id)
        [succeeded] = await eventually(lambda: stored("succeeded"))
    assert (attempts, succeeded.error) == ([1, 2, 3, 1], None)


async def test_the_wait_doubles_with_each_attempt(worker, add, database, workspace_id):
    async def behaviour(context, job):
        raise TaskError(str(context.attempt))

    async def wait_after(attempt):
        async with database.workspace(workspace_id) as connection:
            wait = await connection.fetchval(
                "SELECT due_at - now() FROM tasks WHERE error = $1 AND status = 'queued'", str(attempt)
            )
            if wait:
                await connection.execute("UPDATE tasks SET due_at = now()")
            return wait and wait.total_seconds()

    queue = queue_of(behaviour, backoff_seconds=800)
    await add(queue)
    async with worker(queue):
        assert 500 < await eventually(lambda: wait_after(1)) <= 800
        assert 1100 < await eventually(lambda: wait_after(2)) <= 1600


async def test_a_task_can_give_up_or_run_out_of_time(worker, add, stored):
    async def give_up(context, job):
        raise TaskError("The address is gone.", retry=False)

    queues = queue_of(give_up), queue_of(recording([], asyncio.Event()), max_attempts=1, timeout_seconds=0.05)
    for queue, error in zip(queues, ("The address is gone.", "It took longer than 0.05 s."), strict=True):
        await add(queue)
        async with worker(queue):

            async def newest_failed():
                return [task for task in (await stored())[:1] if task.status == "failed"]

            [failed] = await eventually(newest_failed)
        assert (failed.error, failed.attempts) == (error, 1)


async def test_a_stuck_workspace_and_a_stuck_queue_starve_nobody(worker, add, database, workspace_id):
    gate, slow_log, quick_log = asyncio.Event(), [], []
    slow, quick = queue_of(recording(slow_log, gate), concurrency=4), queue_of(recording(quick_log))
    others = [(await new_workspace(database)).id for _ in range(2)]
    await add(slow, 30)
    async with worker(slow, quick):
        await eventually(lambda: len(slow_log) == 2)
        await add(slow, 30, others[0])
        await eventually(lambda: len(slow_log) == 4)
        await add(slow, 1, others[1])
        await add(quick)
        await eventually(lambda: quick_log)
        assert Counter(workspace for workspace, _ in slow_log) == {workspace_id: 2, others[0]: 2}


async def test_the_workspace_with_the_fewest_running_goes_first(add, database, workspace_id):
    queue, newcomer = queue_of(None), (await new_workspace(database)).id
    await add(queue, 20)
    await add(queue, 10, newcomer)
    busy = [tasks.TaskLease(workspace_id, uuid4(), 1, 1, "")]
    for _ in range(10):
        [lease] = await tasks.claim_tasks(database, queue.queue, at_most=1, share=4, busy=busy, lease=HOUR)
        assert lease.workspace_id == newcomer


async def test_a_lane_takes_only_its_part_of_a_workspaces_share(add, database, workspace_id):
    queue = queue_of(None)
    for lane, count in (("a", 9), ("b", 9), ("c", 1)):
        ids = await add(queue, count)
        async with database.workspace(workspace_id) as connection:
            await connection.execute("UPDATE tasks SET lane = $1 WHERE id = ANY ($2)", lane, ids)

    async def claim_more(share, busy):
        limits = {"at_most": 99, "share": share, "lane_share": 3}
        return await tasks.claim_tasks(database, queue.queue, **limits, busy=busy, lease=HOUR)

    first = await claim_more(4, [])
    assert Counter(lease.lane for lease in first) == {"a": 2, "b": 1, "c": 1}
    assert Counter(lease.lane for lease in await claim_more(99, first)) == {"a": 1, "b": 2}


async def test_a_dead_workers_task_is_taken_over_and_the_dead_worker_records_nothing(
    worker, add, stored, database, workspace_id
):
    gate = asyncio.Event()
    queue = queue_of(recording(log := [], gate))
    await add(queue)
    [lapsed] = await claim(database, queue, timedelta(0))
    async with worker(queue):
        await eventually(lambda: log)
        async with database.workspace(workspace_id) as connection:
            assert not await tasks.renew_lease(connection, lapsed, HOUR)
            await tasks.fail_task(connection, lapsed, "late")
            await tasks.complete_task(connection, lapsed)
        assert [(task.status, task.attempts) for task in await stored()] == [("running", 2)]
        gate.set()
        await eventually(lambda: stored("succeeded"))


async def test_a_task_that_keeps_killing_workers_fails(worker, add, stored, database):
    queue = queue_of(recording(log := []), max_attempts=2)
    await add(queue)
    for _ in range(2):
        await claim(database, queue, timedelta(0))
    async with worker(queue):
        [failed] = await eventually(lambda: stored("failed"))
    assert "stopped without warning" in failed.error
    assert log == []


async def test_a_lease_is_renewed_and_a_task_whose_lease_is_taken_stops(worker, add, database, workspace_id):
    stopped = asyncio.Event()

    async def behaviour(context, job):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async def renewed():
        async with database.workspace(workspace_id) as connection:
            ends.add(await connection.fetchval("SELECT due_at FROM tasks WHERE status = 'running' AND epoch = 1"))
        return len(ends - {None}) > 2

    queue, ends = queue_of(behaviour, concurrency=1), set()
    await add(queue)
    async with worker(queue, lease_seconds=0.3):
        await eventually(renewed)
        assert not stopped.is_set()
        async with database.workspace(workspace_id) as connection:
            await connection.execute("UPDATE tasks SET epoch = epoch + 1, due_at = now() + $1", HOUR)
        await eventually(stopped.is_set)


async def test_a_worker_that_stops_hands_its_tasks_back_for_free(worker, add, stored, database):
    queue = queue_of(recording(log := [], asyncio.Event()))
    await add(queue)
    async with worker(queue):
        await eventually(lambda: log)
    assert [(task.status, task.attempts) for task in await stored()] == [("queued", 0)]
    assert await claim(database, queue, HOUR)


async def test_only_tasks_that_finished_over_a_week_ago_are_pruned(add, stored, database, workspace_id):
    old, recent, waiting = await add(queue_of(None), 3)
    async with database.workspace(workspace_id) as connection:
        await connection.execute("UPDATE tasks SET created_at = now() - interval '30 days'")
        finish = "UPDATE tasks SET status = 'failed', finished_at = now() - $2::interval WHERE id = $1"
        await connection.executemany(finish, [(old, timedelta(days=8)), (recent, timedelta(days=6))])
    await tasks.prune_tasks(database, 100)
    assert {task.id for task in await stored()} == {recent, waiting}


async def test_the_role_that_claims_across_workspaces_cannot_read_payloads(database_urls):
    owner = await schema.connect_to(database_urls.owner)
    try:
        await owner.execute("SET ROLE ports_system; SELECT id FROM tasks")
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await owner.execute("SELECT payload FROM tasks")
    finally:
        await owner.close()


@pytest.mark.slow
async def test_a_task_that_finishes_while_postgres_is_down_is_not_run_again(outbound):
    async def has_status(status):
        with suppress(Unavailable):
            async with database.workspace(workspace.id) as connection:
                return await tasks.list_tasks(connection, None, status, None, 1)

    queue = queue_of(recording(log := [], gate := asyncio.Event()))
    async with Servers(containers=False) as servers, open_database((await servers.new_database()).service) as database:
        workspace = await new_workspace(database)
        async with database.workspace(workspace.id) as connection:
            await enqueue(connection, queue.queue, {})
        async with in_background(TaskRunner(database, {queue.queue: queue}, outbound, poll_seconds=0.02).run()):
            await eventually(lambda: log)
            await servers.postgres.stop()
            gate.set()
            await servers.postgres.start()
            [succeeded] = await eventually(lambda: has_status("succeeded"))
    assert (succeeded.attempts, len(log)) == (1, 1)
