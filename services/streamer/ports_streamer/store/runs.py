"""Reads one run, in one round trip each."""

from uuid import UUID

from ports_common.database.pool import Database, Row

# Leaves room in a 4 MiB gRPC message for the run itself.
PAGE_BYTES = 2_000_000
MAX_STEPS_PER_READ = 1000


async def read_run(database: Database, workspace_id: UUID, run_id: UUID) -> Row | None:
    found = await database.call_batched(
        """
        SELECT q.tag, run.*
        FROM jsonb_to_recordset($1) q (tag bigint, workspace_id uuid, run_id uuid),
             read_run(q.workspace_id, q.run_id) run
        """,
        {"workspace_id": workspace_id, "run_id": run_id},
    )
    return found[0] if found else None


async def read_steps(
    database: Database, workspace_id: UUID, run_id: UUID, first: int, count: int, max_bytes: int = PAGE_BYTES
) -> list[Row]:
    """Up to `count` steps from `first` on, and fewer if they are large."""
    return await database.call(
        "SELECT * FROM read_steps($1, $2, $3, $4, $5)",
        workspace_id,
        run_id,
        first,
        min(count, MAX_STEPS_PER_READ),
        max_bytes,
    )
