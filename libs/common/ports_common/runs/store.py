"""Reads a run, and turns the rows of the views `*_summaries` and of `webhook_events` into their shapes."""

from typing import Any
from uuid import UUID

from ports_common.base.text import dump_json, load_json
from ports_common.base.wire import all_fields
from ports_common.database.pool import Database, Row
from ports_common.database.rows import Columns, error_of, from_row
from ports_common.runs.shapes import Approval, PendingApproval, Run, Wait
from ports_protos.v1 import runs_pb2, streamer_pb2

# What a snapshot has in a field that was added after it was taken.
_BLANK_RUN = all_fields(runs_pb2.Run())
_BLANK_APPROVAL = all_fields(streamer_pb2.Approval())


async def read_run(database: Database, workspace_id: UUID, run_id: UUID) -> Run | None:
    found = await database.call_batched(
        """
        SELECT q.tag, run.*
        FROM jsonb_to_recordset($1) q (tag bigint, workspace_id uuid, run_id uuid),
             read_run(q.workspace_id, q.run_id) run
        """,
        {"workspace_id": workspace_id, "run_id": run_id},
    )
    return run_from(found[0]) if found else None


def run_from(row: Columns) -> Run:
    pending = row["pending_approval"] and from_row(
        PendingApproval, _BLANK_APPROVAL | load_json(row["pending_approval"])
    )
    waits = [wait_from(wait) for wait in load_json(row["waits"])] if row["waits"] else []
    status = row.get("shown_as") or row["status"]
    return from_row(
        Run, row, status=status, error=error_of(row), budgets=dict(row), pending_approval=pending, waits=waits
    )


def wait_from(row: Columns) -> Wait:
    return from_row(Wait, row)


def approval_from(row: Columns) -> Approval:
    return from_row(Approval, row, can_decide=False)


def event_body(event: Row) -> str:
    """A webhook's body. A snapshot becomes what the API showed at that moment, less what depends on who asks."""
    if event["body"] is not None:
        return str(event["body"])
    rows = load_json(event["snapshot"])
    by_caller: Any = {"pending_approval": {"can_decide"}, "waits": {"__all__": {"can_answer"}}}
    run = run_from(_BLANK_RUN | rows["run"]).model_dump(mode="json", exclude=by_caller)
    data: dict[str, Any] = {"workspaceId": event["workspace_id"], "run": run}
    if rows["approval"]:
        approval = approval_from(_BLANK_APPROVAL | rows["approval"])
        data["approval"] = approval.model_dump(mode="json", exclude={"can_decide"})
    return dump_json({"type": event["type"], "timestamp": event["created_at"], "data": data})
