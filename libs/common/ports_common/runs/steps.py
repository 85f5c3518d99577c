"""The parts of the step log that more than one service reads or writes."""

from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

from pydantic import JsonValue

from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject, dump_json


class StepKind(StrEnum):
    MODEL_CALL = "model_call"
    TOOL_CALL = "tool_call"
    MCP_CALL = "mcp_call"
    GUARDRAIL = "guardrail"
    APPROVAL = "approval"
    RETRY = "retry"


class StepStatus(StrEnum):
    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    CANCELLED = "cancelled"


class EffectState(StrEnum):
    """What has become of a call of a tool that is not read-only."""

    # A call in one of these four states has no result yet.
    ASKED = "asked"
    WAITING = "waiting"
    STARTED = "started"
    IN_DOUBT = "in_doubt"
    DONE = "done"
    FAILED = "failed"
    NOT_RUN = "not_run"
    UNKNOWN = "unknown"

    @property
    def is_open(self) -> bool:
        return self not in EFFECT_STATUSES


# The states that callers see. The SQL function `effect_status` maps the others onto them.
EFFECT_STATUSES = (EffectState.DONE, EffectState.FAILED, EffectState.NOT_RUN, EffectState.UNKNOWN)
TOOL_KINDS = frozenset({StepKind.TOOL_CALL, StepKind.MCP_CALL})
# The name of the `retry` step that admission records when a run is resumed.
RESUME_STEP = "resume"

ApprovalReason: TypeAlias = Literal["review", "outcome_unknown", "repeat"]
Purpose: TypeAlias = Literal["turn", "wrap_up", "compaction", "groundedness"]


class Step(NamedTuple):
    """One entry of the log. Its index is its place there."""

    kind: StepKind
    name: str
    status: StepStatus = StepStatus.OK
    call_id: str | None = None
    input: JsonValue = None
    output: JsonValue = None
    # For the worker alone.
    replay: JsonObject | None = None
    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: Decimal = Decimal(0)
    cost_estimated: bool = False
    latency_ms: int = 0
    inherited: bool = False
    # The state that this step gives to calls in the record of effects, by call id.
    effects: Mapping[str, EffectState] | None = None


class ShownCall(Shape):
    call_id: str
    name: str
    # The arguments, or the text that the model wrote if that is not a JSON object.
    input: Any = None


class ModelOutput(Shape):
    """The output of a `model_call` step. A reply to the harness goes in `note`, so `text` is always for the caller."""

    purpose: Purpose
    text: str = ""
    tool_calls: tuple[ShownCall, ...] = ()
    finish: str | None = None
    note: str | None = None
    # Of a call that failed or was declined.
    code: str | None = None
    error: str | None = None


class ApprovalOutput(Shape):
    """The output of an `approval` step, whose input is the arguments that the decision applies to."""

    approval_id: UUID
    reason: ApprovalReason
    decision: Literal["allow", "deny", "resolve", "expire"]
    decided_by: str | None = None
    actor: str | None = None
    note: str | None = None
    output: JsonValue = None
    # The `runId` and `status` of the call that it would repeat, as they stood at the decision.
    repeats: dict[str, str] | None = None


class Delta(Shape):
    """Live text of the model call that will become step `index`, as it travels over NATS."""

    index: int
    attempt: int
    offset: int
    text: str

    @property
    def end(self) -> int:
        return self.offset + len(self.text)


def step_row(index: int, step: Step) -> dict[str, object]:
    """A step under the names of the columns of `run_steps`, to be sent as JSON."""
    return {
        "index": index,
        "kind": step.kind.value,
        "name": step.name,
        "status": step.status.value,
        "call_id": step.call_id,
        "input": json_or_null(step.input),
        "output": json_or_null(step.output),
        "replay": json_or_null(step.replay),
        "effects": step.effects,
        "tokens_in": step.tokens_in,
        "tokens_out": step.tokens_out,
        "cost_usd": step.cost_usd,
        "cost_estimated": step.cost_estimated,
        "latency_ms": step.latency_ms,
    }


def json_or_null(value: JsonValue) -> str | None:
    return None if value is None else dump_json(value)
