"""A run, its steps and its approvals, as callers see them.

Each is defined here, and copied by name: from its row, through its gRPC message, to the REST API and webhooks.
"""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import Field, JsonValue

from ports_common.base.shapes import Shape, Usd
from ports_common.base.wire import FromMessage
from ports_common.runs.citations import Citation

# Read from the row to work out `can_decide`, and never sent.
ApproverScope = Annotated[str, Field(exclude=True)]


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
    approver_scope: ApproverScope = ""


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
    approver_scope: ApproverScope = ""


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
