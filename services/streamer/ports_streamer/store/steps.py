"""Reads a run's steps, in one round trip."""

from uuid import UUID

from ports_common.base.wire import to_message
from ports_common.database.pool import Database
from ports_protos.v1.runs_pb2 import Step

# Leaves room in a 4 MiB gRPC message for the run itself.
PAGE_BYTES = 2_000_000
MAX_STEPS_PER_READ = 1000


async def read_steps(
    database: Database, workspace_id: UUID, run_id: UUID, first: int, count: int, max_bytes: int = PAGE_BYTES
) -> list[Step]:
    """Up to `count` steps from `first` on, and fewer if they are large."""
    rows = await database.call(
        "SELECT * FROM read_steps($1, $2, $3, $4, $5)",
        workspace_id,
        run_id,
        first,
        min(count, MAX_STEPS_PER_READ),
        max_bytes,
    )
    return [to_message(Step, row) for row in rows]
