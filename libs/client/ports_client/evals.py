"""Feedback, golden sets and evals: what the API returns about them, and their operations."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, idempotent_post, nothing, path
from ports_client.runs import Feedback
from ports_client.shapes import Id, Page, Reply, RunError, TaggedReply

IMPORT_PATIENCE_SECONDS = 60


class FeedbackEntry(Feedback):
    agent: str
    agent_version: int
    given_by: str


class FeedbackSum(Reply):
    version: int
    runs: int
    counts: dict[str, int]


class GoldenCase(Reply):
    name: str
    input: str
    subject: str | None = None
    metadata: dict[str, str] = Field(default_factory=dict)
    expect: dict[str, Any]
    source_run_id: str | None = None


class GoldenSet(TaggedReply):
    name: str
    description: str
    case_count: int
    created_at: datetime
    updated_at: datetime
    # Only from `get_golden_set`.
    cases: list[GoldenCase] | None = None


class EvalVersion(Reply):
    version: int
    cases: int
    pending: int
    passed: int
    failed: int
    errors: int
    skipped: int
    model_judged: int
    regressions: int
    improvements: int
    pass_rate: float | None = None
    cost_usd: float
    judge_cost_usd: float
    latency_p50_ms: int | None = None
    latency_p95_ms: int | None = None


class Eval(Reply):
    id: str
    set: str
    agent: str
    status: str
    waiting_for: str | None = None
    error: RunError | None = None
    judge_slot: str
    concurrency: int
    regressed: bool
    # The baseline first.
    versions: list[EvalVersion]
    created_at: datetime
    finished_at: datetime | None = None

    @property
    def in_progress(self) -> bool:
        return self.finished_at is None


class Check(Reply):
    kind: str
    expected: str
    passed: bool
    detail: str | None = None
    model_judged: bool = False


class EvalResult(Reply):
    version: int
    status: str
    change: str | None = None
    run_id: str | None = None
    answer: str | None = None
    checks: list[Check]
    model_judged: bool = False
    error: str | None = None
    cost_usd: float = 0
    judge_cost_usd: float = 0
    latency_ms: int | None = None


class EvalCase(Reply):
    name: str
    input: str
    results: list[EvalResult]


class EvalOperations:
    @listing
    def list_feedback(
        self, *, agent: str | None = None, version: int | None = None, kind: str | None = None
    ) -> Call[Page[FeedbackEntry]]:
        """Newest first."""
        return Call("GET", "/feedback", as_(Page[FeedbackEntry]), given(agent=agent, version=version, kind=kind))

    @listing
    def list_run_feedback(self, run_id: Id) -> Call[Page[FeedbackEntry]]:
        return Call("GET", path("runs", run_id, "feedback"), as_(Page[FeedbackEntry]))

    @listing
    def list_feedback_sums(self, agent: str) -> Call[Page[FeedbackSum]]:
        """For each version, newest first."""
        return Call("GET", path("agents", agent, "feedback"), as_(Page[FeedbackSum]))

    @operation
    def promote_correction(
        self, feedback_id: Id, set: str, *, name: str | None = None, expect: Mapping[str, Any] | None = None
    ) -> Call[GoldenCase]:
        """Add the corrected run's task to a golden set. Without `expect`, the comment becomes its rubric."""
        body = given(set=set, name=name, expect=expect)
        return Call("POST", path("feedback", feedback_id, "golden-case"), as_(GoldenCase), body=body, repeatable=True)

    @operation
    def put_golden_set(
        self,
        name: str,
        cases: Sequence[Mapping[str, Any]],
        *,
        description: str | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Call[GoldenSet]:
        """Create a set or replace its cases, which have the API's own camelCase names."""
        body = given(description=description, cases=cases)
        return Call("PUT", path("golden-sets", name), as_(GoldenSet), body=body).only_if(if_match, if_none_match)

    @operation
    def import_golden_set(
        self, name: str, filename: str, content: bytes, *, if_match: str | None = None, if_none_match: str | None = None
    ) -> Call[GoldenSet]:
        """The same from the bytes of a .yaml, .jsonl or .json file, all or nothing."""
        route, file = path("golden-sets", name), (filename, content)
        call = Call("PUT", route, as_(GoldenSet), file=file, patience_seconds=IMPORT_PATIENCE_SECONDS)
        return call.only_if(if_match, if_none_match)

    @operation
    def get_golden_set(self, name: str) -> Call[GoldenSet]:
        return Call("GET", path("golden-sets", name), as_(GoldenSet))

    @listing
    def list_golden_sets(self) -> Call[Page[GoldenSet]]:
        return Call("GET", "/golden-sets", as_(Page[GoldenSet]))

    @operation
    def delete_golden_set(self, name: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("golden-sets", name), nothing).only_if(if_match)

    @operation
    def delete_golden_case(self, set: str, name: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("golden-sets", set, "cases"), nothing, {"case": name}).only_if(if_match)

    @operation
    def create_eval(
        self,
        set: str,
        agent: str,
        *,
        versions: Sequence[int] = (),
        judge_slot: str | None = None,
        concurrency: int | None = None,
        idempotency_key: str | None = None,
    ) -> Call[Eval]:
        """Start an eval and return at once. The first version is the baseline; the default is the current one."""
        body = given(set=set, agent=agent, versions=versions, judge_slot=judge_slot, concurrency=concurrency)
        return idempotent_post("/evals", Eval, body, idempotency_key)

    @operation
    def get_eval(self, eval_id: Id) -> Call[Eval]:
        return Call("GET", path("evals", eval_id), as_(Eval))

    @listing
    def list_evals(self, *, agent: str | None = None, set: str | None = None) -> Call[Page[Eval]]:
        """Newest first."""
        return Call("GET", "/evals", as_(Page[Eval]), given(agent=agent, set=set))

    @listing
    def list_eval_cases(self, eval_id: Id, *, changed: bool = False) -> Call[Page[EvalCase]]:
        """Each case with its result on every version. With `changed`, only those that regressed or improved."""
        return Call("GET", path("evals", eval_id, "cases"), as_(Page[EvalCase]), {"changed": changed})

    @operation
    def cancel_eval(self, eval_id: Id) -> Call[Eval]:
        """It ends shortly after. Harmless on one that has ended."""
        return Call("POST", path("evals", eval_id, "cancel"), as_(Eval), repeatable=True)
