"""Turns whatever became of a model call into its step."""

from typing import Any

from pydantic import JsonValue

from ports_common.base.text import JsonObject, clean_json, load_json, shorten
from ports_common.runs.steps import EffectState, ModelOutput, ShownCall, Step, StepKind, StepStatus
from ports_models.bills import Bill
from ports_models.calls import ModelFailure, ModelReply
from ports_worker.loop import compaction
from ports_worker.loop.actions import CallModel
from ports_worker.loop.context import RunSetup
from ports_worker.loop.records import (
    MODEL_RETRY,
    WORKER_LOST,
    HarnessRecord,
    Record,
    ReplyRecord,
    ReportedUsage,
    RetryOutput,
)
from ports_worker.loop.state import RunState

MAX_NAME_CHARACTERS = 200
MAX_ERROR_CHARACTERS = 1000

_DECLINED = {
    "refusal": ("model_refused", "The model refused the task."),
    "content_filter": ("content_filtered", "The provider's content filter stopped the reply."),
}


def completed(call: CallModel, reply: ModelReply, state: RunState, setup: RunSetup) -> Step:
    code, error = _DECLINED.get(reply.finish, (None, None))
    usage, index = reply.usage, state.next_index
    said: dict[str, Any]
    record: Record
    effects: dict[str, EffectState] = {}
    if call.purpose == "compaction":
        said, record = _notes(call, reply, state)
    elif call.purpose == "groundedness":
        said, record = {"note": reply.text}, HarnessRecord()
    else:
        shown = tuple(
            ShownCall(call_id=f"{index}-{place}", name=shorten(c.name, MAX_NAME_CHARACTERS), input=_parse(c.arguments))
            for place, c in enumerate(reply.calls)
        )
        said = {"text": reply.text, "tool_calls": () if code else shown}
        fate = EffectState.NOT_RUN if call.purpose == "wrap_up" else EffectState.ASKED
        effects = {asked.call_id: fate for asked in said["tool_calls"] if setup.changes_something(asked.name)}
        record = ReplyRecord(
            message=reply.message,
            prompt_hash=state.transcript.prompt_hash(setup.prompt),
            provider_ids=tuple(requested.provider_id for requested in reply.calls),
            usage=ReportedUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens) if usage else None,
            budget=call.budget,
        )
    output = ModelOutput(purpose=call.purpose, finish=reply.finish, code=code, error=error, **said)
    step = _model_step(call, StepStatus.ERROR if code else StepStatus.OK, output, record.as_json())
    return billed(step._replace(effects=effects or None), call.worst_case.bill(usage))


def _notes(call: CallModel, reply: ModelReply, state: RunState) -> tuple[dict[str, Any], HarnessRecord]:
    """Notes that were cut off lack the latest work. They are asked for once more, unless a budget cut them."""
    cut_off = reply.finish == "length"
    if cut_off and not state.cut_off_notes and not call.budget:
        return {"note": reply.text}, HarnessRecord()
    summary = reply.text if reply.text.strip() and not cut_off else compaction.excerpt(call.request)
    handover = compaction.handover(summary, state.sources, state.effects, call.request)
    return {"note": summary}, HarnessRecord(handover=handover)


def retried(failure: ModelFailure, attempt: int, delay_ms: int) -> Step:
    message = shorten(str(failure), MAX_ERROR_CHARACTERS)
    output = RetryOutput(reason=failure.kind, message=message, attempt=attempt, delay_ms=delay_ms)
    return Step(StepKind.RETRY, MODEL_RETRY, StepStatus.ERROR, output=output.as_json())


def given_up(call: CallModel, failure: ModelFailure) -> Step:
    code = "model_unavailable" if failure.transient else "model_rejected"
    output = ModelOutput(purpose=call.purpose, code=code, error=shorten(str(failure), MAX_ERROR_CHARACTERS))
    return _model_step(call, StepStatus.ERROR, output)


def aborted(call: CallModel, text_so_far: str) -> Step:
    """The run was cancelled or ran out of time."""
    return _model_step(call, StepStatus.CANCELLED, ModelOutput(purpose=call.purpose, text=text_so_far))


def lost(call: CallModel) -> Step:
    """Its worker died or had to stop, with this call possibly in flight."""
    return billed(lost_worker(), call.worst_case.bill())


def lost_worker() -> Step:
    output = RetryOutput(reason=WORKER_LOST, message="The worker stopped, and a model call may have been in flight.")
    return Step(StepKind.RETRY, WORKER_LOST, StepStatus.ERROR, output=output.as_json(), cost_estimated=True)


def _model_step(call: CallModel, status: StepStatus, output: ModelOutput, replay: JsonObject | None = None) -> Step:
    # Not `exclude_none`, which would reach into the calls.
    fields = {name: value for name, value in output.model_dump(mode="json").items() if value is not None}
    return Step(StepKind.MODEL_CALL, call.model.name, status, output=fields, replay=replay)


def billed(step: Step, bill: Bill) -> Step:
    return step._replace(
        tokens_in=bill.tokens_in, tokens_out=bill.tokens_out, cost_usd=bill.usd, cost_estimated=bill.estimated
    )


def _parse(arguments: str) -> JsonValue:
    """The arguments as an object, or else as the text that the model wrote."""
    try:
        value = clean_json(load_json(arguments.strip() or "{}"))
    except ValueError:
        return arguments
    return value if isinstance(value, dict) else arguments
