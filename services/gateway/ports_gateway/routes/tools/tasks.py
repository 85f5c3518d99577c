"""A workspace's background tasks."""

from datetime import datetime
from uuid import UUID

from fastapi import APIRouter

from ports_common.base.paging import DEFAULT_PAGE_SIZE, Page, decode_cursor, page_of
from ports_common.tasks import store as tasks
from ports_common.tasks.store import Task, TaskStatus
from ports_gateway.access import IsAdmin
from ports_gateway.parameters import Cursor, Filter, Limit

router = APIRouter(prefix="/tasks", tags=["tools"])


@router.get("")
async def list_tasks(
    access: IsAdmin,
    queue: Filter = None,
    status: TaskStatus | None = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Task]:
    """Background tasks, newest first. A finished one is kept for a week."""
    before = decode_cursor(cursor, tuple[datetime, UUID])
    async with access.transaction(read_only=True) as connection:
        found = await tasks.list_tasks(connection, queue, status, before, limit + 1)
    return page_of(found, limit, lambda task: (task.created_at, task.id))


@router.post("/{id}/retry")
async def retry_task(access: IsAdmin, id: UUID) -> Task:
    """Queue a failed task again, with all its attempts."""
    async with access.transaction() as connection:
        return await tasks.retry_task(connection, id)
