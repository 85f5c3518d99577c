"""Runs, their steps and their approvals: what the API returns about them, and their operations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, idempotent_post, nothing, path
from ports_client.shapes import Citation, Id, Page, RepeatedCall, Reply, RunEffect, RunError


class Step(Reply):
    index: int
    kind: str
    name: str
    call_id: str | None = None
    status: str
    input: Any = None
    output: Any = None
    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: float = 0
    cost_estimated: bool = False
    latency_ms: int = 0
    # The model was shown only part of this result.
    truncated: bool = False
    inherited: bool = False
    created_at: datetime


class PendingApproval(Reply):
    id: str
    call_id: str
    tool_name: str
    input: Any = None
    reason: str
    repeats: RepeatedCall | None = None
    expires_at: datetime
    can_decide: bool = False


class Approval(PendingApproval):
    run_id: str
    agent: str
    subject: str | None = None
    status: str
    # Of one that was allowed: the arguments that ran.
    decided_input: Any = None
    decided_by: str | None = None
    decided_at: datetime | None = None
    actor: str | None = None
    note: str | None = None
    created_at: datetime


class Budgets(Reply):
    """Those in force, after clamping."""

    max_steps: int
    max_tokens: int
    max_cost_usd: float
    max_wall_clock_ms: int


class Run(Reply):
    id: str
    agent: str
    agent_version: int
    config_hash: str
    model: str | None = None
    status: str
    stalled: bool = False
    trigger: str
    input: str
    metadata: dict[str, str] = Field(default_factory=dict)
    client_metadata: dict[str, str] = Field(default_factory=dict)
    subject: str | None = None
    visible_to_subject: bool = False
    thread_id: str | None = None
    effects: list[RunEffect] = Field(default_factory=list)
    answer: str | None = None
    output: Any = None
    citations: list[Citation] = Field(default_factory=list)
    error: RunError | None = None
    budgets: Budgets
    budget_exceeded: str | None = None
    pending_approval: PendingApproval | None = None
    step_count: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: float = 0
    cost_estimated: bool = False
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    restored_at: datetime | None = None
    forked_from: str | None = None
    # Only from `get_run`.
    steps: list[Step] | None = None

    @property
    def in_progress(self) -> bool:
        """Whether it will move on without a person."""
        return self.status in ("queued", "running")


class Feedback(Reply):
    id: str
    run_id: str
    kind: str
    comment: str | None = None
    step_index: int | None = None
    created_at: datetime


class RunOperations:
    @operation
    def create_run(
        self,
        agent: str,
        input: str,
        *,
        version: int | None = None,
        metadata: Mapping[str, str] | None = None,
        subject: str | None = None,
        thread_id: str | None = None,
        visible_to_subject: bool | None = None,
        trigger: Literal["api", "ui"] | None = None,
        deltas: bool | None = None,
        wait: float | None = None,
        idempotency_key: str | None = None,
    ) -> Call[Run]:
        """Start a run and return at once or, with `wait`, as `get_run` does.

        Give an `idempotency_key` to make your own retries safe too.
        """
        body = given(
            input=input,
            version=version,
            metadata=metadata,
            subject=subject,
            thread_id=thread_id,
            visible_to_subject=visible_to_subject,
            trigger=trigger,
            deltas=deltas,
        )
        call = idempotent_post(path("agents", agent, "runs"), Run, body, idempotency_key)
        return replace(call, query=given(wait=wait), patience_seconds=wait or 0)

    @operation
    def get_run(self, run_id: Id, *, steps: bool = True, wait: float | None = None) -> Call[Run]:
        """With `wait`, first wait up to that many seconds (60 at most) for the run to end or suspend."""
        query = given(steps=steps, wait=wait)
        return Call("GET", path("runs", run_id), as_(Run), query, patience_seconds=wait or 0)

    @listing
    def list_runs(
        self,
        *,
        status: str | Sequence[str] | None = None,
        effect: str | Sequence[str] | None = None,
        agent: str | None = None,
        trigger: str | None = None,
        subject: str | None = None,
        thread_id: str | None = None,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
        metadata: Mapping[str, str] | None = None,
        page_size: int | None = None,
    ) -> Call[Page[Run]]:
        """Newest first. `effect="unknown"` finds those that someone must look at."""
        query = given(
            status=status,
            effect=effect,
            agent=agent,
            trigger=trigger,
            subject=subject,
            thread_id=thread_id,
            created_after=created_after,
            created_before=created_before,
            limit=page_size,
        )
        query |= {f"metadata.{key}": value for key, value in (metadata or {}).items()}
        return Call("GET", "/runs", as_(Page[Run]), query)

    @listing
    def list_steps(self, run_id: Id) -> Call[Page[Step]]:
        """Steps of every kind, oldest first."""
        return Call("GET", path("runs", run_id, "steps"), as_(Page[Step]))

    @operation
    def cancel_run(self, run_id: Id) -> Call[Run]:
        """A running run ends shortly after. Harmless on one that has ended."""
        return Call("POST", path("runs", run_id, "cancel"), as_(Run), repeatable=True)

    @operation
    def resume_run(self, run_id: Id) -> Call[Run]:
        """Queue a failed or interrupted run again, from its last step."""
        return Call("POST", path("runs", run_id, "resume"), as_(Run))

    @operation
    def fork_run(
        self, run_id: Id, from_step: int, *, version: int | None = None, idempotency_key: str | None = None
    ) -> Call[Run]:
        """Start a new run that has the steps before `from_step`, which must be a model call."""
        body = given(from_step=from_step, version=version)
        return idempotent_post(path("runs", run_id, "fork"), Run, body, idempotency_key)

    @operation
    def delete_run(self, run_id: Id) -> Call[None]:
        return Call("DELETE", path("runs", run_id), nothing)

    @listing
    def list_approvals(
        self,
        *,
        status: str | Sequence[str] | None = None,
        run_id: Id | None = None,
        agent: str | None = None,
        subject: str | None = None,
    ) -> Call[Page[Approval]]:
        """The pending ones, oldest first. With another `status`, such as `decided` or `all`, newest first."""
        query = given(status=status, run_id=run_id, agent=agent, subject=subject)
        return Call("GET", "/approvals", as_(Page[Approval]), query)

    @operation
    def resolve_approval(
        self,
        run_id: Id,
        approval_id: Id,
        decision: Literal["allow", "deny", "resolve"],
        *,
        input: Mapping[str, Any] | None = None,
        output: Any = None,
        note: str | None = None,
        actor: str | None = None,
    ) -> Call[Run]:
        """`allow` runs the tool, with `input` if given. `resolve` records `output` as its result without running it."""
        body = given(approval_id=approval_id, decision=decision, input=input, output=output, note=note, actor=actor)
        return Call("POST", path("runs", run_id, "approve"), as_(Run), body=body)

    @operation
    def record_feedback(
        self, run_id: Id, kind: str, *, comment: str | None = None, step_index: int | None = None
    ) -> Call[Feedback]:
        body = given(kind=kind, comment=comment, step_index=step_index)
        return Call("POST", path("runs", run_id, "feedback"), as_(Feedback), body=body)
