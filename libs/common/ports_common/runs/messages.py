"""A row of `run_summaries` as the gRPC message that one caller may see."""

from decimal import Decimal
from typing import Final

from ports_common.auth.callers import Caller
from ports_common.auth.keys import Scope
from ports_common.base.text import load_json
from ports_common.database.pool import Row
from ports_common.runs.status import RunStatus
from ports_protos.v1 import runs_pb2

_CONTENT: Final = (
    "input",
    "metadata",
    "client_metadata",
    "subject",
    "thread_id",
    "answer",
    "output_json",
    "citations",
    "error",
)


def usd(amount: Decimal) -> str:
    return format(amount.normalize(), "f")


def tool_data(json_text: str | None, caller: Caller) -> str:
    """What went into or came out of a tool. Every path to it passes here, so that no end user sees it."""
    return "" if caller.end_user else json_text or ""


def error_text(run: Row, caller: Caller) -> str:
    """A failure's message can quote a provider or a tool's server, so an end user gets only its code."""
    hidden = caller.end_user and run["status"] == RunStatus.FAILED
    return f"The run failed ({run['error_code']})." if hidden else str(run["error_message"])


def run_message(run: Row, caller: Caller) -> runs_pb2.Run:
    message = runs_pb2.Run(
        id=str(run["id"]),
        agent=run["agent"],
        agent_version=run["agent_version"],
        config_hash=run["config_hash"],
        model=run["model"],
        status=run["status"],
        stalled=run["stalled"],
        trigger=run["trigger"],
        input=run["input"],
        metadata=load_json(run["metadata"]),
        client_metadata=load_json(run["client_metadata"]),
        subject=run["subject"],
        visible_to_subject=run["visible_to_subject"],
        effects=effect_messages(run),
        thread_id=run["thread_id"],
        answer=run["answer"],
        output_json=run["output"] or "",
        citations=citation_messages(run),
        error=runs_pb2.RunError(code=run["error_code"], message=error_text(run, caller)) if run["error_code"] else None,
        budgets=runs_pb2.Budgets(
            max_steps=run["max_steps"],
            max_tokens=run["max_tokens"],
            max_cost_usd=usd(run["max_cost_usd"]),
            max_wall_clock_ms=run["max_wall_clock_ms"],
        ),
        budget_exceeded=run["budget_exceeded"],
        pending_approval=pending_message(run, caller) if run["approval_id"] else None,
        tokens_in=run["tokens_in"],
        tokens_out=run["tokens_out"],
        cost_usd=usd(run["cost_usd"]),
        cost_estimated=run["cost_estimated"],
        created_at=run["created_at"],
        started_at=run["started_at"],
        finished_at=run["finished_at"],
        restored_at=run["restored_at"],
        step_count=run["next_index"],
        forked_from=run["forked_from"] and str(run["forked_from"]),
    )
    if not caller.has(Scope.RUNS_READ):  # or else cancelling an ended run would be a way to read it
        for field in _CONTENT:
            message.ClearField(field)
        if run["approval_id"]:
            message.pending_approval.ClearField("input_json")
    return message


def pending_message(run: Row, caller: Caller) -> runs_pb2.PendingApproval:
    return runs_pb2.PendingApproval(
        id=str(run["approval_id"]),
        call_id=run["approval_call_id"],
        tool_name=run["approval_tool_name"],
        input_json=tool_data(run["approval_input"], caller),
        reason=run["approval_reason"],
        expires_at=run["approval_expires_at"],
        can_decide=caller.can_decide(run["approval_approver_scope"]),
        repeats=repeats_message(run["approval_repeats"], caller),
    )


def repeats_message(json_text: str | None, caller: Caller) -> runs_pb2.RepeatedCall | None:
    """It is for reviewers, and may name a run that an end user does not reach."""
    repeats = load_json(json_text) if json_text and not caller.end_user else None
    return repeats and runs_pb2.RepeatedCall(run_id=repeats["runId"], status=repeats["status"])


def effect_messages(run: Row) -> list[runs_pb2.Effect]:
    return [
        runs_pb2.Effect(call_id=effect["callId"], tool_name=effect["toolName"], status=effect["status"])
        for effect in load_json(run["effects"] or "[]")
    ]


def citation_messages(run: Row) -> list[runs_pb2.Citation]:
    return [
        runs_pb2.Citation(ref=c["ref"], doc_id=c["docId"], chunk_id=c["chunkId"], title=c["title"], quote=c["quote"])
        for c in load_json(run["citations"] or "[]")
    ]
