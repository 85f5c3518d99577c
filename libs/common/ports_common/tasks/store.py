"""The background task table. A task goes queued → running → succeeded, failed, or queued again.

`IS TRUE` keeps a lookup by id off the indexes of unfinished tasks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from uuid import UUID

from ports_common.base.errors import Refusal
from ports_common.base.shapes import Shape
from ports_common.database.pool import Connection, Database

TaskStatus: TypeAlias = Literal["queued", "running", "succeeded", "failed"]


class Task(Shape):
    id: UUID
    queue: str
    status: TaskStatus
    attempts: int
    error: str | None
    """Why the latest attempt failed."""
    created_at: datetime
    finished_at: datetime | None


@dataclass(frozen=True)
class TaskLease:
    workspace_id: UUID
    id: UUID
    epoch: int
    # This attempt included.
    attempts: int
    lane: str


@dataclass(frozen=True)
class Work:
    payload: str
    subject: str | None


async def insert_task(
    connection: Connection, queue: str, payload: str, key: str | None, delay: timedelta, subject: str | None
) -> UUID:
    task_id: UUID = await connection.fetchval(
        """
        INSERT INTO tasks (queue, payload, key, due_at, subject) VALUES ($1, $2, $3, now() + $4, $5)
        ON CONFLICT (workspace_id, queue, key) WHERE key IS NOT NULL DO UPDATE SET key = tasks.key RETURNING id
        """,
        queue,
        payload,
        key,
        delay,
        subject,
    )
    return task_id


async def due_queues(database: Database, queues: Sequence[str]) -> list[str]:
    return [row[0] for row in await database.call("SELECT due_task_queues($1)", queues)]


async def claim_tasks(
    database: Database,
    queue: str,
    *,
    at_most: int,
    share: int,
    lane_share: int | None = None,
    busy: Sequence[TaskLease],
    lease: timedelta,
) -> list[TaskLease]:
    rows = await database.call(
        "SELECT * FROM claim_tasks($1, $2, $3, $4, $5, $6, $7)",
        queue,
        at_most,
        share,
        lane_share or share,
        [held.workspace_id for held in busy],
        [held.lane for held in busy],
        lease,
    )
    return [TaskLease(**row) for row in rows]


async def read_work(connection: Connection, lease: TaskLease) -> Work | None:
    """None when the lease has been lost."""
    row = await connection.fetchrow(
        "SELECT payload, subject FROM tasks WHERE id = $1 AND epoch = $2 AND payload IS NOT NULL", lease.id, lease.epoch
    )
    return Work(**row) if row else None


async def renew_lease(connection: Connection, lease: TaskLease, length: timedelta) -> bool:
    return bool(
        await connection.fetchval(
            """
            UPDATE tasks SET due_at = now() + $3 WHERE id = $1 AND epoch = $2 AND (status = 'running') IS TRUE
            RETURNING true
            """,
            lease.id,
            lease.epoch,
            length,
        )
    )


async def complete_task(connection: Connection, lease: TaskLease) -> None:
    await connection.execute(
        """
        UPDATE tasks SET status = 'succeeded', payload = NULL, error = NULL, finished_at = now()
        WHERE id = $1 AND epoch = $2 AND (status = 'running') IS TRUE
        """,
        lease.id,
        lease.epoch,
    )


async def fail_task(connection: Connection, lease: TaskLease, error: str) -> None:
    await connection.execute(
        """
        UPDATE tasks SET status = 'failed', error = $3, finished_at = now()
        WHERE id = $1 AND epoch = $2 AND (status = 'running') IS TRUE
        """,
        lease.id,
        lease.epoch,
        error,
    )


async def postpone_task(connection: Connection, lease: TaskLease, error: str, delay: timedelta) -> None:
    await connection.execute(
        """
        UPDATE tasks SET status = 'queued', error = $3, due_at = now() + $4
        WHERE id = $1 AND epoch = $2 AND (status = 'running') IS TRUE
        """,
        lease.id,
        lease.epoch,
        error,
        delay,
    )


async def hand_back_task(
    connection: Connection, lease: TaskLease, error: str | None = None, delay: timedelta = timedelta()
) -> None:
    """For a worker that is stopping, or that cannot do the task as it is configured. It costs no attempt."""
    await connection.execute(
        """
        UPDATE tasks SET status = 'queued', attempts = attempts - 1, error = coalesce($3, error), due_at = now() + $4
        WHERE id = $1 AND epoch = $2 AND (status = 'running') IS TRUE
        """,
        lease.id,
        lease.epoch,
        error,
        delay,
    )


async def retry_task(connection: Connection, task_id: UUID) -> Task:
    """Give a failed task all its attempts again."""
    if row := await connection.fetchrow(
        """
        UPDATE tasks SET status = 'queued', attempts = 0, due_at = now(), finished_at = NULL
        WHERE id = $1 AND status = 'failed' RETURNING *
        """,
        task_id,
    ):
        return Task.model_validate(dict(row))
    if status := await connection.fetchval("SELECT status FROM tasks WHERE id = $1", task_id):
        raise Refusal("invalid_state", f"Only a failed task can be retried, and this one's status is {status}.")
    raise Refusal("not_found", f"There is no task {task_id}.")


async def list_tasks(
    connection: Connection,
    queue: str | None,
    status: TaskStatus | None,
    before: tuple[datetime, UUID] | None,
    limit: int,
) -> list[Task]:
    """Newest first."""
    rows = await connection.fetch(
        """
        SELECT id, queue, status, attempts, error, created_at, finished_at FROM tasks
        WHERE created_at IS NOT NULL AND ($1::text IS NULL OR queue = $1) AND ($2::text IS NULL OR status = $2)
          AND ($3::timestamptz IS NULL OR (created_at, id) < ($3, $4))
        ORDER BY created_at DESC, id DESC LIMIT $5
        """,
        queue,
        status,
        *(before or (None, None)),
        limit,
    )
    return [Task.model_validate(dict(row)) for row in rows]


async def prune_tasks(database: Database, at_most: int) -> int:
    """Delete tasks that finished over a week ago, in any workspace, and say how many."""
    [row] = await database.call("SELECT prune_tasks($1)", at_most)
    return int(row[0])
