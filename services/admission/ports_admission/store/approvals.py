"""Approvals. An approval changes only under its run's lock."""

from uuid import UUID

from ports_common.base.text import JsonObject, dump_json
from ports_common.database.pool import Connection, Database, Row
from ports_common.runs.steps import ApprovalOutput, json_or_null


async def find(connection: Connection, run_id: UUID, approval_id: UUID) -> Row | None:
    return await connection.fetchrow(
        """
        SELECT *, expires_at <= clock_timestamp() AS overdue, repeats_of(run_id, call_id) AS repeats_now
        FROM run_approvals WHERE run_id = $1 AND id = $2
        """,
        run_id,
        approval_id,
    )


async def find_expired(database: Database, at_most: int) -> dict[UUID, list[tuple[UUID, UUID]]]:
    """The ids of the run and the approval, by workspace."""
    rows = await database.call(
        "SELECT workspace_id, array_agg((run_id, id)) AS approvals FROM expired_approvals($1) GROUP BY workspace_id",
        at_most,
    )
    return {row["workspace_id"]: row["approvals"] for row in rows}


async def close(connection: Connection, status: str, outcome: ApprovalOutput, edited_input: JsonObject | None) -> None:
    await connection.execute(
        """
        UPDATE run_approvals
        SET status = $2, decided_by = $3, actor = $4, note = $5, decided_at = clock_timestamp(), edited_input = $6,
            repeats = $7
        WHERE id = $1
        """,
        outcome.approval_id,
        status,
        outcome.decided_by,
        outcome.actor,
        outcome.note,
        json_or_null(edited_input),
        outcome.repeats and dump_json(outcome.repeats),
    )
