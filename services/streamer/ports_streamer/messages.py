"""Stored steps and approvals as the gRPC messages that one caller may see."""

from ports_common.auth.callers import Caller
from ports_common.database.pool import Row
from ports_common.runs.messages import (
    citation_messages,
    effect_messages,
    error_text,
    pending_message,
    repeats_message,
    tool_data,
    usd,
)
from ports_common.runs.status import ANSWERED, RunStatus
from ports_common.runs.steps import TOOL_KINDS, ModelOutput, ShownCall, StepKind, json_or_null
from ports_protos.v1 import runs_pb2
from ports_protos.v1 import streamer_pb2 as pb


def step_message(step: Row, caller: Caller) -> runs_pb2.Step:
    output = tool_data(step["output"], caller)
    if caller.end_user and step["kind"] == StepKind.MODEL_CALL:
        output = _for_end_user(ModelOutput.model_validate_json(step["output"])).model_dump_json(exclude_none=True)
    return runs_pb2.Step(
        index=step["index"],
        kind=step["kind"],
        name=step["name"],
        call_id=step["call_id"],
        status=step["status"],
        input_json=tool_data(step["input"], caller),
        output_json=output,
        tokens_in=step["tokens_in"],
        tokens_out=step["tokens_out"],
        cost_usd=usd(step["cost_usd"]),
        cost_estimated=step["cost_estimated"],
        latency_ms=step["latency_ms"],
        inherited=step["inherited"],
        created_at=step["created_at"],
        truncated=step["truncated"],
    )


def _for_end_user(output: ModelOutput) -> ModelOutput:
    """Lists what may be shown, so that a field added later stays hidden. A summary or a verdict can quote a tool."""
    calls = tuple(ShownCall(call_id=call.call_id, name=call.name) for call in output.tool_calls)
    return ModelOutput(purpose=output.purpose, text=output.text, tool_calls=calls, finish=output.finish)


def step_frame(step: Row, caller: Caller) -> pb.Frame | None:
    if step["kind"] in TOOL_KINDS:
        tool_call = pb.ToolCallFrame(
            index=step["index"],
            call_id=step["call_id"],
            name=step["name"],
            status=step["status"],
            input_json=tool_data(step["input"], caller),
            output_json=tool_data(step["output"], caller),
            truncated=step["truncated"],
        )
        return pb.Frame(tool_call=tool_call)
    if step["kind"] != StepKind.MODEL_CALL:
        return None
    output = ModelOutput.model_validate_json(step["output"])
    model_call = pb.ModelCallFrame(
        index=step["index"],
        name=step["name"],
        status=step["status"],
        purpose=output.purpose,
        text=output.text,
        tool_calls=[
            pb.ToolCall(call_id=call.call_id, name=call.name, input_json=tool_data(json_or_null(call.input), caller))
            for call in output.tool_calls
        ],
        tokens_in=step["tokens_in"],
        tokens_out=step["tokens_out"],
        cost_usd=usd(step["cost_usd"]),
    )
    return pb.Frame(model_call=model_call)


def closing_frame(run: Row, caller: Caller) -> pb.Frame:
    if run["status"] == RunStatus.SUSPENDED:
        return pb.Frame(suspended=pending_message(run, caller))
    if run["status"] not in ANSWERED:
        return pb.Frame(
            error=pb.ErrorFrame(
                status=run["status"],
                code=run["error_code"],
                message=error_text(run, caller),
                effects=effect_messages(run),
            )
        )
    final = pb.FinalFrame(
        status=run["status"],
        answer=run["answer"],
        output_json=run["output"] or "",
        citations=citation_messages(run),
        tokens_in=run["tokens_in"],
        tokens_out=run["tokens_out"],
        cost_usd=usd(run["cost_usd"]),
        budget_exceeded=run["budget_exceeded"],
        effects=effect_messages(run),
    )
    return pb.Frame(final=final)


def approval_message(approval: Row, caller: Caller) -> pb.Approval:
    # Who reviewed a call, and what they wrote about it, is the workspace's own business.
    review = {} if caller.end_user else {field: approval[field] for field in ("decided_by", "actor", "note")}
    return pb.Approval(
        id=str(approval["id"]),
        run_id=str(approval["run_id"]),
        agent=approval["agent"],
        subject=approval["subject"],
        call_id=approval["call_id"],
        tool_name=approval["tool_name"],
        input_json=tool_data(approval["input"], caller),
        decided_input_json=tool_data(approval["decided_input"], caller),
        reason=approval["reason"],
        repeats=repeats_message(approval["repeats"], caller),
        status=approval["status"],
        can_decide=approval["status"] == "pending" and caller.can_decide(approval["approver_scope"]),
        created_at=approval["created_at"],
        expires_at=approval["expires_at"],
        decided_at=approval["decided_at"],
        **review,
    )
