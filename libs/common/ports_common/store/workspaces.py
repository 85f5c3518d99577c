"""Workspaces, as operators manage them from the command line and over REST."""

import re
from datetime import datetime
from typing import Annotated
from uuid import UUID, uuid4

import asyncpg
from pydantic import Field

from ports_common.database import Connection, Database
from ports_common.errors import Refusal
from ports_common.shapes import InputShape, RunCap, Shape, Usd, UsdLimit
from ports_common.store.tags import Guard, unguarded

# It is one segment of a URL's path.
_EXTERNAL_ID = re.compile(r"[^/\x00-\x1f]{1,255}")


class WorkspaceChanges(InputShape):
    """An omitted field keeps its value, or takes its default in a new workspace."""

    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    max_active_runs: RunCap | None = None
    """Runs that may be queued, running or suspended at once. Default 100."""
    max_active_runs_per_subject: RunCap | None = None
    """The same for each subject, over all agents. Null, the default, is no cap."""
    monthly_spend_usd: UsdLimit | None = None
    """Dollars that models may cost in a UTC month. Default 500."""
    retention_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """Runs are deleted this long after they end. Null, the default, keeps them."""


class Workspace(Shape):
    id: UUID
    external_id: str
    name: str
    max_active_runs: int
    max_active_runs_per_subject: int | None
    monthly_spend_usd: Usd
    retention_days: int | None
    created_at: datetime


async def put_workspace(
    database: Database, external_id: str, changes: WorkspaceChanges, guard: Guard = unguarded
) -> Workspace:
    """Create or change the workspace with this external id."""
    if not _EXTERNAL_ID.fullmatch(external_id):
        raise Refusal("invalid_request", "An external id has 1 to 255 characters, and no slash or control character.")
    existing = await _lookup(database, external_id)
    try:
        async with guard(database.workspace(existing or uuid4())) as connection:
            if not existing:
                await connection.execute("INSERT INTO workspaces (external_id, name) VALUES ($1, $1)", external_id)
            await connection.execute(
                """
                UPDATE workspaces
                SET name = coalesce($1, name), max_active_runs = coalesce($2, max_active_runs),
                    monthly_spend_usd = coalesce($3, monthly_spend_usd),
                    max_active_runs_per_subject = CASE WHEN $4 THEN $5 ELSE max_active_runs_per_subject END,
                    retention_days = CASE WHEN $6 THEN $7 ELSE retention_days END
                WHERE id = current_workspace()
                """,
                changes.name,
                changes.max_active_runs,
                changes.monthly_spend_usd,
                "max_active_runs_per_subject" in changes.model_fields_set,
                changes.max_active_runs_per_subject,
                "retention_days" in changes.model_fields_set,
                changes.retention_days,
            )
            return await read_workspace(connection)
    except asyncpg.UniqueViolationError:  # another request created it first
        return await put_workspace(database, external_id, changes, guard)


async def find_workspace(database: Database, external_id: str) -> UUID:
    if workspace_id := await _lookup(database, external_id):
        return workspace_id
    raise Refusal("not_found", f"There is no workspace {external_id!r}.")


async def read_workspace(connection: Connection) -> Workspace:
    row = await connection.fetchrow("SELECT * FROM workspaces")
    if row is None:
        raise Refusal("not_found", "This workspace has been deleted.")
    return Workspace.model_validate(dict(row))


async def list_workspaces(database: Database, after_external_id: str, limit: int) -> list[Workspace]:
    workspaces = []
    for [workspace_id] in await database.call("SELECT list_workspace_ids($1, $2)", after_external_id, limit):
        async with database.workspace(workspace_id, read_only=True) as connection:
            rows = await connection.fetch("SELECT * FROM workspaces")
        workspaces += [Workspace.model_validate(dict(row)) for row in rows]
    return workspaces


async def _lookup(database: Database, external_id: str) -> UUID | None:
    [[found]] = await database.call("SELECT find_workspace($1)", external_id)
    workspace_id: UUID | None = found
    return workspace_id
