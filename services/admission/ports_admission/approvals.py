"""Closes approvals, by a person's decision or by expiry. Closing one and requeuing its run are one commit."""

import asyncio
from contextlib import suppress
from uuid import UUID

from ports_admission import rounds
from ports_admission.store import approvals as approvals_store
from ports_admission.store import runs
from ports_common.auth.callers import Caller
from ports_common.base.errors import Refusal
from ports_common.base.text import JsonObject, load_json
from ports_common.database.pool import Connection, Database, Row
from ports_common.runs.requests import Decision
from ports_common.runs.steps import ApprovalDecision, ApprovalOutput
from ports_common.service.bus import Bus
from ports_common.validation.json_schema import problems_with

EXPIRY_SWEEP_SECONDS = 1.0
EXPIRY_BATCH = 500

_CLOSED_AS = {"allow": "allowed", "deny": "denied", "resolve": "resolved", "expire": "expired"}


async def decide(database: Database, caller: Caller, run_id: UUID, decision: Decision) -> Row:
    async with database.workspace(caller.workspace_id) as connection:
        # Decisions, cancels and expiry all queue on the run's lock, so exactly one of them finds the approval open.
        run = await runs.lock_run(connection, run_id, caller)
        caller.refuse_end_user("decide an approval")
        approval = await approvals_store.find(connection, run_id, decision.approval_id)
        if approval is None:
            raise Refusal("not_found", f"This run has no approval {decision.approval_id}.")
        caller.require(approval["approver_scope"])
        if approval["status"] != "pending" or approval["overdue"]:
            raise Refusal("not_found", _how_it_closed(approval))
        if decision.input is not None:
            await asyncio.to_thread(_check_edit, approval, decision.input)
        outcome = ApprovalOutput(
            approval_id=approval["id"],
            reason=approval["reason"],
            decision=decision.decision,
            decided_by=caller.identity,
            actor=decision.actor,
            note=decision.note,
            output=decision.output,
        )
        await _close(connection, run, approval, outcome, decision.input)
        return await runs.summary(connection, run_id)


async def expire_approvals(database: Database, bus: Bus) -> None:
    """Deny the approvals that are past their time. Any number of replicas may do so at once."""
    expired = await approvals_store.find_expired(database, EXPIRY_BATCH)

    async def attend(workspace_id: UUID) -> None:
        for run_id, approval_id in expired[workspace_id]:
            if await _expire(database, workspace_id, run_id, approval_id):
                await bus.announce_queued()
                await bus.announce_status(run_id)

    await rounds.visit(list(expired), attend)


async def _expire(database: Database, workspace_id: UUID, run_id: UUID, approval_id: UUID) -> bool:
    async with rounds.with_lock_timeout(database, workspace_id) as connection:
        run = await runs.try_lock_run(connection, run_id)
        approval = await approvals_store.find(connection, run_id, approval_id)
        if run is None or approval is None or approval["status"] != "pending":
            return False
        outcome = ApprovalOutput(approval_id=approval_id, reason=approval["reason"], decision="expire")
        await _close(connection, run, approval, outcome)
        return True


async def _close(
    connection: Connection, run: Row, approval: Row, outcome: ApprovalOutput, edited_input: JsonObject | None = None
) -> None:
    outcome = outcome.model_copy(update={"repeats": load_json(approval["repeats_now"] or "null")})
    step = ApprovalDecision(
        name=approval["tool_name"],
        call_id=approval["call_id"],
        input=load_json(approval["input"]) if edited_input is None else edited_input,
        output=outcome,
    )
    await approvals_store.close(connection, _CLOSED_AS[outcome.decision], outcome, edited_input)
    await runs.requeue(connection, run, step)


def _check_edit(approval: Row, edited_input: JsonObject) -> None:
    with suppress(ValueError):  # a schema that Ports cannot apply safely is left to the tool
        if problems := problems_with(edited_input, load_json(approval["input_schema"])):
            raise Refusal("invalid_request", f"input does not suit {approval['tool_name']}: {'; '.join(problems)}")


def _how_it_closed(approval: Row) -> str:
    if approval["status"] in ("pending", "expired"):
        return f"This approval expired at {approval['expires_at']:%Y-%m-%dT%H:%M:%SZ}, which denied it."
    when = f"{approval['decided_at']:%Y-%m-%dT%H:%M:%SZ}"
    if approval["status"] == "cancelled":
        return f"This approval was closed at {when}, when its run was cancelled or its database restored."
    who = f"{approval['actor']} ({approval['decided_by']})" if approval["actor"] else approval["decided_by"]
    return f"This approval was already {approval['status']} by {who} at {when}."
