"""A worker's fenced writes. Each is one statement that records the steps in hand, and is safe to send twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ports_common.base.text import JsonObject, dump_json
from ports_common.database.pool import Database, Row
from ports_common.runs.steps import ApprovalReason, Step, json_or_null, step_row
from ports_worker.loop.actions import Finish, Suspend
from ports_worker.loop.prompt import Prompt
from ports_worker.loop.state import OpenCall
from ports_worker.store.claims import Claim


@dataclass(frozen=True)
class Progress:
    claim: Claim
    lease_seconds: float
    running_ms: int
    first_index: int
    steps: Sequence[Step]
    # Set in the write that freezes it.
    prompt: Prompt | None
    # The most that a model call which starts before the next write can cost.
    at_risk_usd: Decimal | None = None

    def request(self) -> dict[str, object]:
        """An element of the argument of the SQL function `record_writes`."""
        claim, prompt = self.claim, self.prompt
        return {
            "workspace_id": str(claim.workspace_id),
            "run_id": str(claim.run_id),
            "epoch": claim.epoch,
            "lease_seconds": self.lease_seconds,
            "running_ms": self.running_ms,
            "at_risk_usd": self.at_risk_usd,
            "first_index": self.first_index,
            "steps": [step_row(index, step) for index, step in enumerate(self.steps, self.first_index)],
            **({"prompt_hash": prompt.hash, "prompt": prompt.stored, "model": prompt.model} if prompt else {}),
        }


@dataclass(frozen=True)
class WriteResult:
    """`held` is false once the run is no longer this worker's, whether by this write or by a takeover."""

    held: bool
    cancel_requested: bool | None
    intent_call_id: str | None = None
    capability_lock: list[str] | None = None
    # Why an intent was not opened, and the call must wait for a person.
    must_wait: ApprovalReason | None = None


async def record(database: Database, progress: Progress) -> WriteResult:
    """The batch spans workspaces, so it waits for no lock. A write that it leaves out goes again, alone."""
    written = await database.call_batched(
        "SELECT written.* FROM by_workspace($1) q, record_writes(q.workspace_id, q.requests) written",
        progress.request(),
    )
    return _result(written[0]) if written else await _alone(database, "SELECT * FROM record_progress($1)", progress)


async def open_intent(database: Database, progress: Progress, call: OpenCall, *, harmless: bool = False) -> WriteResult:
    statement = "SELECT * FROM open_intent(record_progress($1), $2, $3, $4, $5, $6)"
    arguments = dump_json(call.arguments)
    return await _alone(database, statement, progress, progress.claim.run_id, call.id, call.name, arguments, harmless)


async def hand_back(database: Database, progress: Progress, delay_ms: int = 0) -> WriteResult:
    statement = "SELECT * FROM hand_back_run(record_progress($1), $2, $3)"
    return await _alone(database, statement, progress, progress.claim.run_id, delay_ms)


async def suspend(database: Database, progress: Progress, suspension: Suspend, input_schema: JsonObject) -> WriteResult:
    return await _alone(
        database,
        "SELECT * FROM suspend_run(record_progress($1), $2, $3, $4, $5, $6, $7, $8, $9)",
        progress,
        progress.claim.run_id,
        suspension.call.id,
        suspension.call.name,
        dump_json(suspension.call.arguments),
        dump_json(input_schema),
        suspension.reason,
        progress.claim.config.approver_scope,
        progress.claim.config.approval_ttl_ms,
    )


async def finish(database: Database, progress: Progress, ending: Finish) -> WriteResult:
    columns = {
        "run_id": progress.claim.run_id,
        "status": ending.status,
        "error_code": ending.failure and ending.failure.code,
        "error_message": ending.failure and ending.failure.message,
        "answer": ending.answer,
        "output": json_or_null(ending.output),
        "citations": dump_json(ending.citations) if ending.citations else None,
        "budget": ending.budget,
    }
    request = progress.request() | {"ending": columns}
    written = await database.call_batched("SELECT * FROM finish_runs($1)", request, lane=progress.claim.workspace_id)
    return WriteResult(held=False, cancel_requested=written[0]["cancel_requested"] if written else None)


async def _alone(database: Database, statement: str, progress: Progress, *more: object) -> WriteResult:
    [row] = await database.call(statement, dump_json(progress.request()), *more)
    return _result(row)


def _result(row: Row) -> WriteResult:
    return WriteResult(
        row["held"], row["cancel_requested"], row["intent_call_id"], row["capability_lock"], row.get("must_wait")
    )
