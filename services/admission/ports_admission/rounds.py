"""How admission's chores go round the workspaces, so that one which is locked or at fault holds up no other."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from uuid import UUID

from ports_admission.store import runs
from ports_common.base.errors import Unavailable
from ports_common.database.pool import Connection, Database

log = logging.getLogger(__name__)

# Few, so that most of the pool is left to callers.
WORKSPACES_AT_ONCE = 3


async def visit(workspaces: Sequence[UUID], attend: Callable[[UUID], Awaitable[bool | None]]) -> bool:
    """Whether any visit said that it got something done. One that fails does not keep the others from their turn."""
    turns = asyncio.Semaphore(WORKSPACES_AT_ONCE)

    async def one(workspace_id: UUID) -> bool | None:
        async with turns:
            try:
                return await attend(workspace_id)
            except Unavailable as outage:
                log.debug("workspace %s must wait: %s", workspace_id, outage)
            except Exception:
                log.exception("attending to workspace %s failed", workspace_id)
            return False

    # Shuffled, so that replicas do not queue for the same locks.
    return any(await asyncio.gather(*map(one, random.sample(workspaces, len(workspaces)))))


@asynccontextmanager
async def with_lock_timeout(database: Database, workspace_id: UUID) -> AsyncIterator[Connection]:
    """A transaction that gives up on a lock, as `Unavailable`, before the other workspaces' turns are long delayed."""
    async with database.workspace(workspace_id) as connection:
        await runs.wait_briefly_for_locks(connection)
        yield connection
