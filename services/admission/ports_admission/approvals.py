"""Closes gates, by a person's decision or by expiry. Closing one and requeuing its run are one commit."""

import asyncio
from contextlib import suppress
from uuid import UUID

from ports_admission import rounds
from ports_admission.store import gates, runs
from ports_common.auth.callers import Caller
from ports_common.base.errors import Refusal
from ports_common.base.text import JsonObject, load_json
from ports_common.database.pool import Connection, Database, Row
from ports_common.runs.requests import Decision
from ports_common.runs.steps import ApprovalOutput, Step, StepKind, StepStatus
from ports_common.service.bus import Bus
from ports_common.validation.json_schema import problems_with

EXPIRY_SWEEP_SECONDS = 1.0
EXPIRY_BATCH = 500

_CLOSED_AS = {"allow": "allowed", "deny": "denied", "resolve": "resolved", "expire": "expired"}


async def decide(database: Database, caller: Caller, run_id: UUID, decision: Decision) -> Row:
    async with database.workspace(caller.workspace_id) as connection:
        # Decisions, cancels and expiry all queue on the run's lock, so exactly one of them finds the gate open.
        run = await runs.lock_run(connection, run_id, caller)
        caller.refuse_end_user("decide an approval")
        gate = await gates.find(connection, run_id, decision.approval_id)
        if gate is None:
            raise Refusal("not_found", f"This run has no approval {decision.approval_id}.")
        caller.require(gate["approver_scope"])
        if gate["status"] != "pending" or gate["overdue"]:
            raise Refusal("not_found", _how_it_closed(gate))
        if decision.input is not None:
            await asyncio.to_thread(_check_edit, gate, decision.input)
        outcome = ApprovalOutput(
            approval_id=gate["id"],
            reason=gate["reason"],
            decision=decision.decision,
            decided_by=caller.identity,
            actor=decision.actor,
            note=decision.note,
            output=decision.output,
        )
        await _close(connection, run, gate, outcome, decision.input)
        return await runs.summary(connection, run_id)


async def expire_gates(database: Database, bus: Bus) -> None:
    """Deny the gates that are past their time. Any number of replicas may do so at once."""
    expired = await gates.find_expired(database, EXPIRY_BATCH)

    async def attend(workspace_id: UUID) -> None:
        for run_id, gate_id in expired[workspace_id]:
            if await _expire(database, workspace_id, run_id, gate_id):
                await bus.announce_queued()
                await bus.announce_status(run_id)

    await rounds.visit(list(expired), attend)


async def _expire(database: Database, workspace_id: UUID, run_id: UUID, gate_id: UUID) -> bool:
    async with rounds.with_lock_timeout(database, workspace_id) as connection:
        run = await runs.try_lock_run(connection, run_id)
        gate = await gates.find(connection, run_id, gate_id)
        if run is None or gate is None or gate["status"] != "pending":
            return False
        outcome = ApprovalOutput(approval_id=gate_id, reason=gate["reason"], decision="expire")
        await _close(connection, run, gate, outcome)
        return True


async def _close(
    connection: Connection, run: Row, gate: Row, outcome: ApprovalOutput, edited_input: JsonObject | None = None
) -> None:
    outcome = outcome.model_copy(update={"repeats": load_json(gate["repeats_now"] or "null")})
    step = Step(
        StepKind.APPROVAL,
        gate["tool_name"],
        StepStatus.OK if outcome.decision in ("allow", "resolve") else StepStatus.DENIED,
        call_id=gate["call_id"],
        input=load_json(gate["input"]) if edited_input is None else edited_input,
        output=outcome.model_dump(mode="json"),
    )
    await gates.close(connection, _CLOSED_AS[outcome.decision], outcome, edited_input)
    await runs.requeue(connection, run, step)


def _check_edit(gate: Row, edited_input: JsonObject) -> None:
    with suppress(ValueError):  # a schema that Ports cannot apply safely is left to the tool
        if problems := problems_with(edited_input, load_json(gate["input_schema"])):
            raise Refusal("invalid_request", f"input does not suit {gate['tool_name']}: {'; '.join(problems)}")


def _how_it_closed(gate: Row) -> str:
    if gate["status"] in ("pending", "expired"):
        return f"This approval expired at {gate['expires_at']:%Y-%m-%dT%H:%M:%SZ}, which denied it."
    when = f"{gate['decided_at']:%Y-%m-%dT%H:%M:%SZ}"
    if gate["status"] == "cancelled":
        return f"This approval was closed at {when}, when its run was cancelled or its database restored."
    who = f"{gate['actor']} ({gate['decided_by']})" if gate["actor"] else gate["decided_by"]
    return f"This approval was already {gate['status']} by {who} at {when}."
