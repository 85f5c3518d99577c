"""Runs, steps and approvals as the REST API shows them."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self
from uuid import UUID

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from pydantic import JsonValue

from ports_common.base.paging import Page
from ports_common.base.shapes import Shape, Usd
from ports_common.base.text import load_json
from ports_common.runs.citations import Citation


class FromMessage(Shape):
    """A shape whose fields are those of a gRPC message, with each `NAME_json` parsed into `NAME`."""

    @classmethod
    def of(cls, message: Message, **more: object) -> Self:
        return cls.model_validate(_plain(message) | more)

    @classmethod
    def page_of(cls, page: Any) -> "Page[Self]":
        """From any message with `items` and `next_cursor`."""
        return Page(items=[cls.of(item) for item in page.items], next_cursor=page.next_cursor or None)


def _plain(message: Message) -> dict[str, Any]:
    return {
        name: convert(getattr(message, field)) if not optional or message.HasField(field) else None
        for field, name, optional, convert in _readers(message.DESCRIPTOR)
    }


@cache
def _readers(descriptor: Descriptor) -> list[tuple[str, str, bool, Callable[[Any], object]]]:
    return [(f.name, f.name.removesuffix("_json"), f.has_presence, _converter(f)) for f in descriptor.fields]


def _converter(field: FieldDescriptor) -> Callable[[Any], object]:
    if field.name.endswith("_json"):
        return lambda text: load_json(text) if text else None
    if field.message_type is None:
        return lambda value: value
    if field.message_type.GetOptions().map_entry:
        return dict
    if field.message_type.name == "Timestamp":
        return lambda timestamp: timestamp.ToDatetime(UTC)
    return (lambda messages: list(map(_plain, messages))) if field.is_repeated else _plain


class RunError(Shape):
    code: str
    message: str


class BudgetsInForce(Shape):
    max_steps: int
    max_tokens: int
    max_cost_usd: Usd
    max_wall_clock_ms: int


class RunEffect(Shape):
    call_id: str
    tool_name: str
    status: str
    """`done`, `failed`, `not_run` or `unknown`."""


class RepeatedCall(Shape):
    run_id: UUID
    status: str
    """As an effect's. `not_run` means that it waits for a person too, and may still be made."""


class PendingApproval(Shape):
    id: UUID
    call_id: str
    tool_name: str
    input: JsonValue
    reason: str
    """`review`; `outcome_unknown` when the call may already have taken effect; `repeat` when it waits only as one."""
    repeats: RepeatedCall | None
    """The call that this one would repeat."""
    expires_at: datetime
    can_decide: bool
    """Whether the calling key may decide it."""


class Run(FromMessage):
    id: UUID
    agent: str
    agent_version: int
    config_hash: str
    model: str | None
    """Null until the first model call has been recorded."""
    status: str
    """`queued`, `running`, `suspended`; then `succeeded`, `budget_exceeded`, `failed`, `cancelled` or `interrupted`."""
    stalled: bool
    """Running, but its worker has stopped renewing the lease. Another worker will take over."""
    trigger: str
    input: str
    metadata: dict[str, str]
    """What a key gave or minted."""
    client_metadata: dict[str, str]
    """What an end-user token's own request gave as `metadata`."""
    subject: str | None
    visible_to_subject: bool
    """Whether the subject's end-user tokens reach it."""
    thread_id: str | None
    forked_from: UUID | None
    answer: str | None
    output: JsonValue
    """The parsed answer, when the agent has an output schema."""
    citations: list[Citation]
    effects: list[RunEffect]
    """Each call of a tool that is not read-only. One that a worker has in hand is listed once it has an outcome."""
    error: RunError | None
    budgets: BudgetsInForce
    budget_exceeded: str | None
    """The budget that ended the run."""
    pending_approval: PendingApproval | None
    step_count: int
    tokens_in: int
    tokens_out: int
    cost_usd: Usd
    cost_estimated: bool
    """Some call's bill was unknown, and was charged at its upper bound."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    restored_at: datetime | None
    """When a restore put it in doubt: it may have done more than its steps and effects say."""


class Step(FromMessage):
    index: int
    kind: str
    """`model_call`, `tool_call`, `mcp_call`, `guardrail`, `approval` or `retry`."""
    name: str
    call_id: str | None
    status: str
    """`ok`, `error`, `denied` or `cancelled`."""
    input: JsonValue
    output: JsonValue
    tokens_in: int
    tokens_out: int
    cost_usd: Usd
    cost_estimated: bool
    latency_ms: int
    truncated: bool
    """The model was shown only part of this result."""
    inherited: bool
    """Copied from the run that this one was forked from."""
    created_at: datetime


class RunWithSteps(Run):
    steps: list[Step]


class Approval(FromMessage):
    id: UUID
    run_id: UUID
    agent: str
    subject: str | None
    call_id: str
    tool_name: str
    input: JsonValue
    """As it was put to the reviewer."""
    decided_input: JsonValue
    """Of one that was allowed: the arguments that ran."""
    reason: str
    repeats: RepeatedCall | None
    """The call that this one would repeat, as it stands now or stood at the decision."""
    status: str
    """`pending`, `allowed`, `denied`, `resolved`, `expired` or `cancelled`."""
    can_decide: bool
    decided_by: str | None
    """`key:ID` or `user:ID`."""
    actor: str | None
    note: str | None
    created_at: datetime
    expires_at: datetime
    decided_at: datetime | None


class Feedback(FromMessage):
    id: UUID
    run_id: UUID
    kind: str
    comment: str | None
    step_index: int | None
    created_at: datetime


class MonthSpend(Shape):
    month: str
    spent_usd: Usd
    estimated_usd: Usd


class Usage(FromMessage):
    active_runs: int
    max_active_runs: int
    month: str
    """The current UTC month, as YYYY-MM."""
    spent_usd: Usd
    """Settled this month."""
    estimated_usd: Usd
    """The part of `spentUsd` that no provider confirmed."""
    held_usd: Usd
    """Set aside for active runs."""
    monthly_spend_usd: Usd
    months: list[MonthSpend]
    """Up to 24 months with any spend, newest first."""
